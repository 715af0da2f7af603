package bench

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/plugins/bundle"
)

const backpressureGate = `
gauge.load.source = "push"
[gate.p]
type = "plugin"
gauges = ["load"]
config = { high = 50, low = 25 }
`

// BenchmarkPluginLoop sends load to a route whose Go plugin never returns, and to a route without a plugin.
func BenchmarkPluginLoop(b *testing.B) {
	directory := filepath.Join(nodetest.FindModuleRoot(b), "bench", "testdata", "loop")
	out, err := nodetest.NewCommand(b, "plugin", "build", directory).CombinedOutput()
	require.NoError(b, err, "%s", out)
	module := filepath.Join(directory, "plugin.wasm")
	defer os.Remove(module)
	n := nodetest.Start(b, fmt.Sprintf(`
gate.p = { type = "plugin", wasm = %q }
route = [{ path = "/loop", respond = 200, gates = ["p"] }, { respond = 200 }]`, module))
	wait := wrkLoad{URL: n.URL + "/loop", Connections: 64, Duration: 3 * time.Second}.start(b)
	other := wrkLoad{URL: n.URL, Connections: 4, Duration: 3 * time.Second}.run(b)
	looping := wait()
	require.Equal(b, looping.Requests, looping.Refused)
	require.Zero(b, other.Refused+other.SocketErrors+looping.SocketErrors)
	b.ReportMetric(toMilliseconds(looping.P99), "503-p99-ms")
	b.ReportMetric(toMilliseconds(looping.Max), "503-max-ms")
	b.ReportMetric(toMilliseconds(other.P99), "other-p99-ms")
	b.ReportMetric(float64(other.Requests)/3, "other-requests/s")
}

// BenchmarkPluginStart starts a node with a Go plugin that is in the cache.
func BenchmarkPluginStart(b *testing.B) {
	n := nodetest.Start(b, backpressureGate+"bundled = 'backpressure'\n[[route]]\nrespond = 200\ngates = ['p']")
	n.Kill()
	startTime := time.Now()
	n.Start()
	b.ReportMetric(toMilliseconds(time.Since(startTime)), "start-ms")
	time.Sleep(time.Second)
	b.ReportMetric(getResidentMiB(b, n.PID()), "idle-MiB")
}

// BenchmarkPluginSwaps swaps between three builds of a Go plugin under load.
func BenchmarkPluginSwaps(b *testing.B) {
	unzipped, err := gzip.NewReader(bytes.NewReader(bundle.Module))
	require.NoError(b, err)
	code, err := io.ReadAll(unzipped)
	require.NoError(b, err)
	n := nodetest.New(b, backpressureGate+"wasm = 'p.wasm'\n[[route]]\nrespond = 200\ngates = ['p']")
	writeVersion := func(version int) { // A custom section gives each version a different digest.
		temporaryFile := filepath.Join(n.Dir, "draft")
		require.NoError(b, os.WriteFile(temporaryFile, append(code, 0, 3, 1, 'v', byte(version%3)), 0o600))
		require.NoError(b, os.Rename(temporaryFile, filepath.Join(n.Dir, "p.wasm")))
	}
	writeVersion(0)
	n.Start()
	const swaps, loadDuration = 200, 3 * time.Second
	var resident []float64
	requests, startTime := 0, time.Now()
	for len(resident) < swaps {
		wait := wrkLoad{URL: n.URL, Connections: 16, Duration: loadDuration}.start(b)
		for until := time.Now().Add(loadDuration - time.Second/2); len(resident) < swaps && time.Now().Before(until); {
			before := n.GetItem("plugins", "p").Get("sha256").String()
			writeVersion(len(resident) + 1)
			n.MustCallAPI("POST", "/api/v1/reload", "")
			require.NotEqual(b, before, n.GetItem("plugins", "p").Get("sha256").String())
			resident = append(resident, getResidentMiB(b, n.PID()))
		}
		result := wait()
		require.Zero(b, result.Refused+result.SocketErrors)
		requests += result.Requests
	}
	b.ReportMetric(time.Since(startTime).Seconds(), "s")
	b.ReportMetric(float64(requests), "requests")
	b.ReportMetric(getPercentile(resident[20:60], 50), "early-MiB")
	b.ReportMetric(getPercentile(resident[160:], 50), "late-MiB")
}

// BenchmarkPluginWaiting counts instances while 5,000 requests wait for a service.
func BenchmarkPluginWaiting(b *testing.B) {
	const requests = 5000
	var waiting atomic.Int64
	release := make(chan struct{})
	service := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		waiting.Add(1)
		<-release
	}))
	defer service.Close()
	defer close(release)
	n := nodetest.Start(b, fmt.Sprintf(`
gate.p = { type = "plugin", bundled = "breaker" }
upstream.slow = { servers = [%q], limit = "off" }
route = [{ upstream = "slow", gates = ["p"] }]`, service.URL))
	wrkLoad{URL: n.URL, Connections: requests, Duration: 30 * time.Second}.start(b)
	testkit.WaitUntil(b, "all requests wait", func() bool { return waiting.Load() >= requests })
	b.ReportMetric(n.GetItem("plugins", "p").Get("instances").Float(), "instances")
}
