// system_stack DURATION: has Go's runtime work on its own stack, for a goroutine that is deep.
package main

import (
	"os"
	"time"
)

var kept [][]*int

//go:noinline
func allocate() {
	duration, _ := time.ParseDuration(os.Args[1])
	for end := time.Now().Add(duration); time.Now().Before(end); {
		kept = append(kept[:len(kept)%500], make([]*int, 5000))
	}
}

//go:noinline
func descend(frames int) int {
	var locals [100]int
	if locals[frames%100] = frames; frames > 1 {
		return descend(frames-1) + locals[7]
	}
	allocate()
	return locals[3]
}

func main() { descend(300) }
