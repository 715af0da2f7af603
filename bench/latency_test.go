package bench

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// BenchmarkLatency offers half of the rate at which HAProxy saturates, and
// reports the 99th percentile.
func BenchmarkLatency(b *testing.B) {
	pinToLoadCore(b)
	certificate := writeCertificate(b)
	b.Run("http1", func(b *testing.B) { measureLatency(b, proxySetup{}, 64, "--h1") })
	b.Run("http2", func(b *testing.B) { measureLatency(b, proxySetup{certificateFile: certificate}, 16, "-m", "8") })
}

func measureLatency(b *testing.B, s proxySetup, connectionCount int, args ...string) {
	s.origin = startNginxOrigin(b, s)
	proxy, baseline := s.startContender(b, tidegate), s.startContender(b, haproxy)
	args = append(args, "-c", strconv.Itoa(connectionCount))
	rate := runH2load(b, baseline.URL, time.Second, args...).successCount / 2
	measureP99 := func(p peer) float64 {
		logFile := filepath.Join(b.TempDir(), "log")
		pacing := []string{"--rps", strconv.Itoa(rate / connectionCount), "--log-file", logFile}
		require.Zero(b, runH2load(b, p.URL, *turnDuration, slices.Concat(args, pacing)...).refusalCount)
		return getPercentile(readLatencies(b, logFile), 99)
	}
	var proxyP99s, baselineP99s []float64
	for range *roundCount {
		proxyP99s = append(proxyP99s, measureP99(proxy))
		baselineP99s = append(baselineP99s, measureP99(baseline))
	}
	b.ReportMetric(float64(rate), "req/s")
	b.ReportMetric(getPercentile(proxyP99s, 50), "tidegate-µs")
	b.ReportMetric(getPercentile(baselineP99s, 50), "haproxy-µs")
	b.ReportMetric(getPercentile(proxyP99s, 50)/getPercentile(baselineP99s, 50), "ratio")
}

// readLatencies returns the latencies in a log file of h2load, in microseconds.
func readLatencies(t testing.TB, logFile string) (latencies []float64) {
	content, err := os.ReadFile(logFile)
	require.NoError(t, err)
	for line := range strings.Lines(string(content)) {
		latency, err := strconv.ParseFloat(strings.Fields(line)[2], 64)
		require.NoError(t, err)
		latencies = append(latencies, latency)
	}
	return latencies
}
