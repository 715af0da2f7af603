//go:build wasip1

// Compute-heavy guests for BenchmarkMetering. Each takes a size and returns a checksum.
package main

import (
	"crypto/sha256"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

var (
	text     = []byte(strings.Repeat("GET /orders/17?page=2 from 10.0.0.7 took 12ms\n", 100))
	document = []byte(`[` + strings.Repeat(`{"id":17,"tags":["a","b"],"price":2.5},`, 50) + `null]`)
	pattern  = regexp.MustCompile(`\d+\.\d+\.\d+\.\d+ took (\d+)s`)
	words    = make([]uint32, 1<<12)
)

//go:wasmexport hash
func hash(n uint32) (sum uint32) {
	for range n {
		sum += uint32(sha256.Sum256(text)[0])
	}
	return sum
}

//go:wasmexport sort
func sort(n uint32) uint32 {
	for i := range words {
		n = n*1664525 + 1013904223
		words[i] = n
	}
	slices.Sort(words)
	return words[len(words)/2]
}

//go:wasmexport json
func decode(n uint32) (items uint32) {
	for range n {
		var list []any
		if json.Unmarshal(document, &list) == nil {
			items += uint32(len(list))
		}
	}
	return items
}

//go:wasmexport regexp
func match(n uint32) (found uint32) {
	for range n {
		found += uint32(len(pattern.FindAll(text, -1)))
	}
	return found
}

func main() {}
