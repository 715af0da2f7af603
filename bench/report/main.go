// Report copies benchmark results from standard input into a Markdown file.
//
// A value in the file is a number after a comment that names its benchmark and
// unit, as in <!--Speed/small ratio-->0.93. It keeps its number of decimals.
// Values of benchmarks that did not run are unchanged.
package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"regexp"
	"strconv"
	"strings"
)

var (
	markerPattern = regexp.MustCompile(`<!--(\S+ \S+)-->-?\d+(?:\.(\d+))?`)
	resultPattern = regexp.MustCompile(`(?m)^Benchmark(\S+?)(?:-\d+)?\s+\d+\s+(.*)`)
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: go test -bench ... | report FILE.md")
	}
	output, err := io.ReadAll(io.TeeReader(os.Stdin, os.Stdout))
	if err != nil {
		log.Fatal(err)
	}
	page, err := os.ReadFile(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	if err := os.WriteFile(os.Args[1], []byte(updateMarkers(string(page), string(output))), 0o644); err != nil {
		log.Fatal(err)
	}
}

func updateMarkers(page, output string) string {
	values := map[string]float64{}
	for _, line := range resultPattern.FindAllStringSubmatch(output, -1) {
		for pairs := strings.Fields(line[2]); len(pairs) >= 2; pairs = pairs[2:] {
			if value, err := strconv.ParseFloat(pairs[0], 64); err == nil {
				values[line[1]+" "+pairs[1]] = value
			}
		}
	}
	return markerPattern.ReplaceAllStringFunc(page, func(old string) string {
		parts := markerPattern.FindStringSubmatch(old)
		if value, ok := values[parts[1]]; ok {
			return fmt.Sprintf("<!--%s-->%.*f", parts[1], len(parts[2]), value)
		}
		return old
	})
}
