// goroutines MODE DURATION [COUNT]: goroutines that wait. It prints a line once they are there.
package main

import (
	"fmt"
	"os"
	"strconv"
	"sync"
	"time"
)

var ledger sync.Mutex

//go:noinline
func publish(news chan int) { news <- 1 }

//go:noinline
func book() { ledger.Lock() }

//go:noinline
func napLong() { time.Sleep(30 * time.Millisecond) }

//go:noinline
func napBriefly() { time.Sleep(10 * time.Millisecond) }

func client() {
	for {
		napLong()
		napBriefly()
	}
}

//go:noinline
func leftLeaf() { time.Sleep(time.Microsecond) }

//go:noinline
func rightLeaf() { time.Sleep(time.Microsecond) }

// Each call makes its stack grow, which moves it.
//
//go:noinline
func left(depth int) byte {
	var room [512]byte
	if depth > 0 {
		room[depth] = left(depth - 1)
	}
	leftLeaf()
	return room[depth/2]
}

//go:noinline
func right() { rightLeaf() }

func restless() {
	for {
		go right()
		left(8)
		right()
	}
}

func startMany(count int, job func()) {
	for i := 0; i < count; i++ {
		go job()
	}
}

func main() {
	duration, _ := time.ParseDuration(os.Args[2])
	count, _ := strconv.Atoi(os.Args[len(os.Args)-1])
	ledger.Lock()
	switch os.Args[1] {
	case "shop":
		startMany(2, client)
		startMany(3, func() { publish(make(chan int)) })
		go book()
	case "parked":
		startMany(count, func() { publish(make(chan int)) })
	case "churn":
		startMany(50, restless)
	}
	time.Sleep(50 * time.Millisecond)
	fmt.Println()
	time.Sleep(duration)
}
