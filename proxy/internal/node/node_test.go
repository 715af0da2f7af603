package node

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/proxy/internal/admission/limiter"
	"github.com/tidegate/tidegate/proxy/internal/config"
)

// A testNode is a running node whose configuration a test can replace.
type testNode struct {
	*Node
	address  string
	document string // The configuration, except for its listener and [admin].
}

func startTestNode(t *testing.T, document string) *testNode {
	t.Setenv("TIDEGATE_CACHE", t.TempDir())
	n := &testNode{address: testkit.ReserveAddress(t), document: document}
	header := fmt.Sprintf("listener = [{ address = %q }]\nadmin = { address = %q, token = 'token' }\n", n.address, testkit.ReserveAddress(t))
	var err error
	n.Node, err = Start(Options{
		Log:  slog.New(slog.DiscardHandler),
		Load: func() (*config.Config, error) { return config.Parse("proxy.toml", header+n.document) },
	})
	require.NoError(t, err)
	t.Cleanup(func() { n.Shutdown(t.Context(), false) })
	return n
}

// getStatus requests "/", and returns the response status, or 0 after an error.
func (n *testNode) getStatus() int {
	response, err := http.Get("http://" + n.address)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

func TestShutdown_RefusesWaitersOfRemovedLimiters(t *testing.T) {
	for name, limits := range map[string]struct{ upstream, route string }{
		"upstream limiter": {"1", "'on'"},
		"route bulkhead":   {"'off'", "1"},
	} {
		t.Run(name, func(t *testing.T) {
			received, release := make(chan struct{}, 2), make(chan struct{})
			service := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
				received <- struct{}{}
				<-release
			}))
			defer service.Close()
			releaseService := sync.OnceFunc(func() { close(release) })
			defer releaseService()
			const shutdownConfig = "shutdown.drain_timeout = '2s'\n"
			n := startTestNode(t, shutdownConfig+fmt.Sprintf(`
				upstream.shop = { servers = [%q], limit = %s, max_wait = "1m" }
				route = [{ name = "shop", upstream = "shop", limit = %s }]`, service.URL, limits.upstream, limits.route))
			go n.getStatus()
			<-received
			waiterStatus := make(chan int, 1)
			go func() { waiterStatus <- n.getStatus() }()
			testkit.WaitUntil(t, "the second request waits", func() bool {
				bulkheads := n.current.List[*limiter.Bulkhead]()
				return n.current.List[*limiter.Limiter]()[0].Status().Waiting == 1 || len(bulkheads) > 0 && bulkheads[0].Status().Waiting == 1
			})

			n.document = shutdownConfig
			require.NoError(t, n.Reload())
			runtime.GC()
			require.NoError(t, n.Reload()) // Prunes the limiters that are unreachable.
			var shutdown sync.WaitGroup
			shutdown.Go(func() { n.Shutdown(t.Context(), false) })
			assert.Equal(t, http.StatusServiceUnavailable, <-waiterStatus)
			releaseService()
			shutdown.Wait()
		})
	}
}

func TestReload_MovesLimitersToNewNames(t *testing.T) {
	const format = `
		upstream.%[1]s.servers = [%[2]q]
		route = [{ name = %[1]q, path = %[3]q, upstream = %[1]q, limit = 1 }]`
	serverURL := "http://" + testkit.ReserveAddress(t)
	n := startTestNode(t, fmt.Sprintf(format, "first", serverURL, "/"))
	listComponents := func() []any {
		return []any{n.current.List[*limiter.Limiter]()[0], n.current.List[*limiter.Bulkhead]()[0]}
	}
	original := listComponents()

	n.document = fmt.Sprintf(format, "renamed", serverURL, "/")
	require.NoError(t, n.Reload())
	for i, component := range listComponents() {
		assert.Same(t, original[i], component)
	}
	n.document = fmt.Sprintf(format, "unrelated", "http://"+testkit.ReserveAddress(t), "/other")
	require.NoError(t, n.Reload())
	for i, component := range listComponents() {
		assert.NotSame(t, original[i], component)
	}
}

func TestReload_ReportsAllBuildErrorsAndKeepsGeneration(t *testing.T) {
	n := startTestNode(t, "")
	current := n.current
	n.document = `
		gate.a = { type = "plugin", wasm = "missing-a.wasm" }
		gate.b = { type = "plugin", wasm = "missing-b.wasm" }`
	err := n.Reload()
	require.ErrorContains(t, err, "gate.a.wasm")
	require.ErrorContains(t, err, "gate.b.wasm")
	assert.Same(t, current, n.current)
	assert.Equal(t, http.StatusNotFound, n.getStatus())
}

func TestReload_ReleasesPreviousGeneration(t *testing.T) {
	n := startTestNode(t, fmt.Sprintf(`
		gauge.load.source = "push"
		gate.busy = { type = "watermark", gauge = "load", high = 2, low = 1 }
		upstream.shop.servers = ["http://%s"]
		route = [{ name = "shop", upstream = "shop", gates = ["busy"] }]`, testkit.ReserveAddress(t)))
	previous := weak.Make(n.current.Generation)
	require.NoError(t, n.Reload())
	testkit.WaitUntil(t, "the previous generation is garbage-collected", func() bool {
		runtime.GC()
		return previous.Value() == nil
	})
}
