// crossings DURATION: crosses between a goroutine's stack and the system stack in each way that Go has, for so
// much CPU time each.
package main

/*
#include <pthread.h>

#define FRAME static __attribute__((noipa))
void backInGo(int);

// A variable of each thread displaces Go's own.
static __thread volatile long sum;

FRAME void c_leaf(void) { for (int i = 0; i < 100000; i++) sum = sum * 31 + i; }
FRAME void c_plain(void) { c_leaf(); sum++; }
FRAME void c_calling(int depth) { backInGo(depth); sum++; }
FRAME void *c_thread(void *unused) { c_calling(-1); return unused; }

FRAME void c_start_thread(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, c_thread, NULL);
  pthread_join(thread, NULL);
}
*/
import "C"

import (
	"os"
	"syscall"
	"time"
)

var duration time.Duration
var kept [][]*int
var sink int

func used() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

//go:noinline
func repeat(job func()) {
	for end := used() + duration; used() < end; {
		job()
	}
}

func inlined(value int) int { return value*31 + value>>7 }

//go:noinline
func goLeaf() {
	for i := 0; i < 100000; i++ {
		sink = inlined(sink + i)
	}
}

//go:noinline
func allocate() { kept = append(kept[:len(kept)%50], make([]*int, 5000)) }

//go:noinline
func innermost() {
	goLeaf()
	C.c_plain()
	for i := 0; i < 10; i++ {
		allocate()
	}
}

//export backInGo
func backInGo(depth C.int) {
	if depth < 0 {
		repeat(goLeaf)
	} else if depth > 0 {
		C.c_calling(depth - 1)
	} else {
		innermost()
	}
}

//go:noinline
func dive(frames int) int {
	if frames == 0 {
		return 0
	}
	return dive(frames-1) + 1
}

//go:noinline
func onNewStack(done chan int) { done <- dive(1000) }

//go:noinline
func grow() {
	done := make(chan int)
	go onNewStack(done)
	<-done
}

//go:noinline
func readClock() {
	for i := 0; i < 1000; i++ {
		sink += int(time.Since(time.Now()))
	}
}

//go:noinline
func callC() { C.c_plain() }

//go:noinline
func callBack() { C.c_calling(1) }

func main() {
	duration, _ = time.ParseDuration(os.Args[1])
	for _, job := range []func(){grow, callC, callBack, callBack, readClock} {
		repeat(job)
	}
	C.c_start_thread()
}
