// garbage DURATION: keeps replacing the oldest of many small objects, then prints the collector's
// share of the time that was not idle, as the runtime counts it.
package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/metrics"
	"time"
)

type pair struct{ left, right *[16]int }

var live = make([]*pair, 200000)

func main() {
	duration, _ := time.ParseDuration(os.Args[1])
	for end := time.Now().Add(duration); time.Now().Before(end); {
		for i := range live {
			live[i] = &pair{new([16]int), new([16]int)}
		}
	}
	runtime.GC() // The figures are those at the end of the last cycle.
	figures := []metrics.Sample{{Name: "/cpu/classes/gc/total:cpu-seconds"}, {Name: "/cpu/classes/user:cpu-seconds"}}
	metrics.Read(figures)
	collector, user := figures[0].Value.Float64(), figures[1].Value.Float64()
	fmt.Println("collector", 100*collector/(collector+user))
}
