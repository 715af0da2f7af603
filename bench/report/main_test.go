package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestUpdateMarkers_ChangesOnlyMeasuredValues(t *testing.T) {
	page := "| <!--Speed/small ratio-->1.00x | <!--Speed/small MiB-->7 | <!--Speed/tls ratio-->1.1 |"
	output := "goos: linux\nBenchmarkSpeed/small-2 \t 1\t 5 ns/op\t 0.9349 ratio\t 31.6 MiB\nPASS\n"
	assert.Equal(t, "| <!--Speed/small ratio-->0.93x | <!--Speed/small MiB-->32 | <!--Speed/tls ratio-->1.1 |", updateMarkers(page, output))
}
