// Sorts and allocates until it is killed, on a goroutine, under known Go names.
package main

import "sort"

//go:noinline
func sortPrices() {
	prices := make([]int, 50000)
	for i := range prices {
		prices[i] = i * 7919 % 10007
	}
	sort.Ints(prices)
}

func main() {
	go func() {
		for {
			sortPrices()
		}
	}()
	select {}
}
