package bench

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
)

var browserHeaders = []string{
	"-H", "user-agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36",
	"-H", "accept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
	"-H", "accept-encoding: gzip, deflate, br, zstd",
	"-H", "accept-language: en-US,en;q=0.9",
	"-H", "sec-fetch-mode: navigate",
	"-H", "cookie: session=0123456789abcdef0123456789abcdef",
}

var h2loadTotals = regexp.MustCompile(`(?s) 0 errored, 0 timeout.* (\d+) 2xx, 0 3xx, 0 4xx, (\d+) 5xx.*\((\d+)\) data`)

// An h2loadResult counts the responses of one run.
type h2loadResult struct {
	successCount, refusalCount, bodyBytes int
}

// runH2load fails the benchmark on a stream error, or a status other than 2xx or 5xx.
func runH2load(t testing.TB, url string, duration time.Duration, args ...string) (r h2loadResult) {
	args = slices.Concat(args, []string{"-D", fmt.Sprintf("%.0f", duration.Seconds()), url})
	output, err := exec.Command(testkit.RequireProgram(t, "h2load"), args...).CombinedOutput()
	totals := h2loadTotals.FindStringSubmatch(string(output))
	require.NotNil(t, totals, "%v: %s", err, output)
	if !slices.Contains(args, "--h1") {
		require.Contains(t, string(output), "Application protocol: h2")
	}
	_, err = fmt.Sscan(strings.Join(totals[1:], " "), &r.successCount, &r.refusalCount, &r.bodyBytes)
	require.NoError(t, err)
	return r
}

// newHTTP2Driver requests path with a browser's headers. streamCount is for each connection.
func newHTTP2Driver(path string, connectionCount, streamCount int, args ...string) driver {
	args = slices.Concat(args, browserHeaders, []string{"-c", strconv.Itoa(connectionCount), "-m", strconv.Itoa(streamCount)})
	return func(t testing.TB, url string, duration time.Duration) int {
		r := runH2load(t, url+path, duration, args...)
		require.Zero(t, r.refusalCount)
		return r.successCount
	}
}

func driveHTTP2Refusals(t testing.TB, url string, duration time.Duration) int {
	r := runH2load(t, url, duration, slices.Concat(browserHeaders, []string{"-c", "16", "-m", "8"})...)
	require.Zero(t, r.successCount)
	return r.refusalCount
}

// driveGRPC makes unary calls. A failed call has status 200 too, but no message.
func driveGRPC(t testing.TB, url string, duration time.Duration) int {
	const emptyMessage, responseSize = "\x00\x00\x00\x00\x00", 7
	r := runH2load(t, url+"/grpc.health.v1.Health/Check", duration, "-c", "8", "-m", "8",
		"-d", writeFile(t, "call", emptyMessage), "-H", "content-type: application/grpc", "-H", "te: trailers")
	require.Zero(t, r.refusalCount)
	// The streams that were open at the end may have had a header and no message yet.
	require.GreaterOrEqual(t, r.bodyBytes, (r.successCount-8*8)*responseSize)
	return r.successCount
}
