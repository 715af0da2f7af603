package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/tidegate/tidegate/internal/testkit/concurrencytest"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

// A hangingService stops responding to /reports while isHung is set.
type hangingService struct {
	url       string
	isHung    atomic.Bool
	hungCount atomic.Int64
	resume    func()
}

func startHangingService(t *testing.T) *hangingService {
	resumed := make(chan struct{})
	s := &hangingService{resume: sync.OnceFunc(func() { close(resumed) })}
	s.url = startHTTPServer(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/reports" && s.isHung.Load() {
			s.hungCount.Add(1)
			<-resumed
		}
	})
	t.Cleanup(s.resume)
	return s
}

func getEndpointStatus(n *nodetest.Node, name string) gjson.Result {
	return n.GetItem("upstreams", "shop").Get(`limiter.endpoints.#(name=="` + name + `")`)
}

func TestLimiter_IsolatesHungEndpoint(t *testing.T) {
	t.Parallel()
	service := startHangingService(t)
	n := nodetest.Start(t, fmt.Sprintf("upstream.shop = { servers = [%q], max_wait = '50ms' }\nroute = [{ upstream = 'shop' }]", service.url))
	for range 30 {
		require.Equal(t, http.StatusOK, n.Get("/reports").Status)
	}
	service.isHung.Store(true)
	waitForHung := concurrencytest.SendRequests(t, n.URL+"/reports", 8)
	n.WaitUntilReady("the endpoint is limited", func() bool {
		require.Equal(t, http.StatusOK, n.Get("/items/42").Status)
		return getEndpointStatus(n, "root GET /reports").Get("phase").Str == "stalled"
	})
	assert.Equal(t, "no response arrives", getEndpointStatus(n, "root GET /reports").Get("reason").Str)

	waitForExcess := concurrencytest.SendRequests(t, n.URL+"/reports", 20)
	n.WaitUntilReady("the excess is refused", func() bool {
		require.Equal(t, http.StatusOK, n.Get("/items/43").Status)
		return getEndpointStatus(n, "root GET /reports").Get("refused").Int()+service.hungCount.Load() == 8+20
	})
	assert.Equal(t, "unlimited", getEndpointStatus(n, "root GET /items/{id}").Get("phase").Str)
	service.resume()
	assert.Equal(t, map[int]int{http.StatusOK: 8}, waitForHung())
	assert.Greater(t, waitForExcess()[http.StatusServiceUnavailable], 10, "only trial requests reach the service")
}

func TestBulkhead_BoundsRouteAndRefusesWaitersAtShutdown(t *testing.T) {
	t.Parallel()
	service := startHangingService(t)
	service.isHung.Store(true)
	buildConfig := func(maxWait string) string {
		return fmt.Sprintf(`
shutdown.drain_timeout = "2s"
upstream.shop = { servers = [%q], max_wait = %q }
route = [{ upstream = "shop" }, { upstream = "shop", path = "/reports", limit = 2 }]`, service.url, maxWait)
	}
	n := nodetest.Start(t, buildConfig("20ms"))
	concurrencytest.SendRequests(t, n.URL+"/reports", 2)
	n.WaitUntilReady("the bulkhead is full", func() bool { return service.hungCount.Load() == 2 })
	assert.Equal(t, http.StatusServiceUnavailable, n.Get("/reports").Status)
	assert.Equal(t, http.StatusOK, n.Get("/items").Status)
	n.WaitUntilReady("the cause is listed", func() bool { return n.MustCallAPI("GET", "/api/v1/causes", "").JSON("0.gate").Str == "route:reports" })
	assert.Contains(t, n.MustCallAPI("GET", "/metrics", "").Body, `tidegate_bulkhead_refused_total{reason="timeout",route="reports"} 1`)

	n.Reload(buildConfig("5m"))
	waitForWaiter := concurrencytest.SendRequests(t, n.URL+"/reports", 1)
	n.WaitUntilReady("the request waits", func() bool {
		return strings.Contains(n.MustCallAPI("GET", "/metrics", "").Body, `tidegate_bulkhead_waiting{route="reports"} 1`)
	})
	n.Signal(syscall.SIGINT)
	assert.Equal(t, map[int]int{http.StatusServiceUnavailable: 1}, waitForWaiter())
	assert.EqualValues(t, 2, service.hungCount.Load())
}

func TestLimiter_KeepsBaselineAcrossReloadAndRestart(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"file", "redis"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			service := startHTTPServer(t, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.RawQuery == "fail" { // It lists the endpoint, and is no latency sample.
					w.WriteHeader(http.StatusServiceUnavailable)
					return
				}
				time.Sleep(2 * time.Millisecond)
			})
			config := fmt.Sprintf("upstream.shop.servers = [%q]\nroute = [{ upstream = 'shop' }]\n", service)
			if backend == "redis" {
				config += fmt.Sprintf("cluster = { name = 'test', redis = %q }\n", redistest.Start(t).URL())
			}
			n, cache := nodetest.New(t, config), t.TempDir()
			n.Env = append(n.Env, "TIDEGATE_CACHE="+cache)
			n.Start()
			for range 60 {
				require.Equal(t, http.StatusOK, n.Get("/items/42").Status)
			}
			getBaseline := func() float64 { return getEndpointStatus(n, "root GET /items/{id}").Get("baseline_ms").Float() }
			expected := getBaseline()
			require.Positive(t, expected)
			n.Reload(config + "upstream.shop.max_wait = '5s'\n")
			assert.InDelta(t, expected, getBaseline(), 0)

			n.Signal(syscall.SIGINT)
			require.Zero(t, n.Wait())
			if backend == "redis" {
				require.NoError(t, os.RemoveAll(filepath.Join(cache, "profiles")))
			}
			n.Start()
			n.WaitUntilReady("the baseline is restored", func() bool {
				n.Get("/items/43?fail")
				return getBaseline() == expected
			})
		})
	}
}

func TestLimiter_ClearsClusterStatusWhenClusterIsRemoved(t *testing.T) {
	t.Parallel()
	const config = "upstream.shop.servers = ['127.0.0.1:1']\nroute = [{ upstream = 'shop' }]\n"
	n := nodetest.Start(t, config+fmt.Sprintf("cluster = { name = 'test', redis = %q }\n", redistest.Start(t).URL()))
	hasClusterStatus := func() bool { return n.GetItem("upstreams", "shop").Get("limiter.cluster").Exists() }
	n.WaitUntilReady("the node has a plan", hasClusterStatus)
	n.Reload(config)
	assert.False(t, hasClusterStatus())
}
