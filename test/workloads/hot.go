// Sorts and allocates for a while, on a goroutine, under known Go names.
package main

import (
	"sort"
	"time"
)

//go:noinline
func sortPrices() {
	prices := make([]int, 50000)
	for i := range prices {
		prices[i] = i * 7919 % 10007
	}
	sort.Ints(prices)
}

func main() {
	done := make(chan bool)
	go func() {
		for start := time.Now(); time.Since(start) < time.Second; {
			sortPrices()
		}
		done <- true
	}()
	<-done
}
