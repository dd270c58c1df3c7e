// A slow program for docs/guide.md: it looks words up in a list.
package main

import "fmt"

func contains(words []string, wanted string) bool {
	for _, word := range words {
		if word == wanted {
			return true
		}
	}
	return false
}

func main() {
	var seen []string
	for i := 0; i < 60000; i++ {
		if word := fmt.Sprint("word", i%6000); !contains(seen, word) {
			seen = append(seen, word)
		}
	}
	fmt.Println(len(seen), "different words")
}
