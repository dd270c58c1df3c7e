// timed DURATION [PROFILE]: phases of work on two goroutines that time themselves. It prints what
// test/truth/judge.py reads. Go's own profiler writes the file PROFILE.
package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"runtime/pprof"
	"sort"
	"strconv"
	"syscall"
	"time"
)

// The work allocates little, since only BPF keeps the callers of what Go does on its system stack.
var prices = make([]int, 20000)
var text = make([]byte, 0, 100)

//go:noinline
func sortPrices() {
	for i := range prices {
		prices[i] = i * 7919 % 10007
	}
	sort.Ints(prices)
}

//go:noinline
func encode() {
	for i := 0; i < 10000; i++ {
		text = strconv.AppendFloat(text[:0], float64(i)/7, 'g', -1, 64)
	}
}

var block [1 << 20]byte

//go:noinline
func digest() {
	block[0] = sha256.Sum256(block[:])[0]
}

//go:noinline
func lookUp() {
	for i := 0; i < 1000; i++ {
		syscall.Access("/usr/bin", 0)
	}
}

func used(who int) time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(who, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func printPart(name string, cpu time.Duration) {
	fmt.Printf("{\"part\": %q, \"cpu\": %d}\n", name, cpu)
}

// Long phases leave Go's hundred samples a second little to chance.
func runPhase(function func(), length time.Duration) {
	runtime.LockOSThread()
	start := used(syscall.RUSAGE_THREAD)
	for used(syscall.RUSAGE_THREAD)-start < length {
		function()
	}
	printPart(runtime.FuncForPC(reflect.ValueOf(function).Pointer()).Name(), used(syscall.RUSAGE_THREAD)-start)
}

func main() {
	length, _ := time.ParseDuration(os.Args[1])
	if len(os.Args) > 2 {
		file, _ := os.Create(os.Args[2])
		if err := pprof.StartCPUProfile(file); err != nil {
			panic(err)
		}
		defer pprof.StopCPUProfile()
	}
	done := make(chan bool)
	go func() {
		runPhase(sortPrices, length*15/100)
		runPhase(digest, length*35/100)
		done <- true
	}()
	runPhase(encode, length*30/100)
	runPhase(lookUp, length*20/100)
	<-done
	printPart("", used(syscall.RUSAGE_SELF))
}
