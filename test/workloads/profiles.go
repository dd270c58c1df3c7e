// Works, allocates and waits, and leaves each kind of Go's own profiles in the working folder.
package main

import (
	"encoding/json"
	"os"
	"runtime"
	"runtime/pprof"
	"time"
)

var kept [][]byte

func create(name string) *os.File {
	file, err := os.Create(name)
	if err != nil {
		panic(err)
	}
	return file
}

func main() {
	runtime.SetBlockProfileRate(1)
	pprof.StartCPUProfile(create("cpu"))
	for start := time.Now(); time.Since(start) < 500*time.Millisecond; {
		text, _ := json.Marshal(map[string][]int{"prices": make([]int, 2000)})
		kept = append(kept, text)
	}
	pprof.StopCPUProfile()
	<-time.After(20 * time.Millisecond)
	runtime.GC()
	for _, name := range []string{"heap", "block", "goroutine"} {
		pprof.Lookup(name).WriteTo(create(name), 0)
	}
}
