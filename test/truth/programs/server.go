// server DURATION: the standard library's HTTP server and its client, on loopback, for so much CPU time. Go's own
// profiler writes cpu.pprof.
package main

import (
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"sync"
	"syscall"
	"time"
)

type item struct {
	Name  string
	Price float64
	Tags  []string
}

var compressors = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

func listItems(response http.ResponseWriter, request *http.Request) {
	items := make([]item, 100)
	for i := range items {
		items[i] = item{"item " + strconv.Itoa(i), float64(i) / 7, []string{request.URL.Path, "new"}}
	}
	response.Header().Set("Content-Encoding", "gzip")
	compressor := compressors.Get().(*gzip.Writer)
	compressor.Reset(response)
	json.NewEncoder(compressor).Encode(items)
	compressor.Close()
	compressors.Put(compressor)
}

func used() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func main() {
	length, _ := time.ParseDuration(os.Args[1])
	server := httptest.NewServer(http.HandlerFunc(listItems))
	file, _ := os.Create("cpu.pprof")
	runtime.SetCPUProfileRate(250) // The kernel's tick allows no more.
	pprof.StartCPUProfile(file)
	defer pprof.StopCPUProfile()
	requests := 0
	for ; used() < length; requests++ {
		response, err := server.Client().Get(server.URL + "/items")
		if err != nil {
			panic(err)
		}
		var items []item
		json.NewDecoder(response.Body).Decode(&items)
		io.Copy(io.Discard, response.Body)
		response.Body.Close()
	}
	println(requests, "requests")
}
