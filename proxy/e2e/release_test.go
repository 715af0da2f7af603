//go:build integration

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

const releaseClaimTimeout = 4 * time.Second

// releaseConfig takes claim_timeout and the path of the plugin.
const releaseConfig = `
queue.q = { max_attempts = 2, retry_backoff = "1ms", claim_timeout = "%v" }
gauge.backlog = { source = "push", stale_after = "10m" }
gate.busy = { type = "watermark", gauge = "backlog", high = 500, low = 250 }
gate.policy = { type = "plugin", wasm = %q, gauges = ["backlog"], config = { limit = 100 } }
upstream.shop = { discover = "shop", limit = 5 }
route = [
  { path = "/calc", queue = "q" },
  { path = "/busy", respond = 200, gates = ["busy"] },
  { path = "/policy", respond = 200, gates = ["policy"] },
  { path = "/shop", upstream = "shop" },
]
`

// A releaseFixture is one Redis and one service, for nodes and workers of two releases.
type releaseFixture struct {
	t       *testing.T
	redis   *redistest.Server
	plugin  string
	service string

	failing    atomic.Bool   // While set, /calc/dead gets 503.
	slowStarts atomic.Int32  // Deliveries of /calc/slow.
	slowDone   chan struct{} // Closing it lets those finish.
	locations  map[string]string
}

func newReleaseFixture(t *testing.T, plugin string) *releaseFixture {
	f := &releaseFixture{t: t, redis: redistest.Start(t, "--appendonly", "yes"), plugin: plugin, slowDone: make(chan struct{})}
	f.failing.Store(true)
	f.service = startHTTPServer(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/calc/slow" {
			f.slowStarts.Add(1)
			select {
			case <-f.slowDone:
			case <-t.Context().Done():
			}
		}
		if r.URL.Path == "/calc/dead" && f.failing.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		echoJob(w, r)
	})
	return f
}

func (f *releaseFixture) startNode(binary, name string) *queueFixture {
	n := nodetest.New(f.t, fmt.Sprintf(releaseConfig, releaseClaimTimeout, f.plugin)+formatClusterSection(f.redis.URL(), name))
	n.Binary = binary
	n.Start()
	return &queueFixture{Node: n, t: f.t}
}

// startWorker starts a worker that runs one job at a time.
func (f *releaseFixture) startWorker(binary string) *testkit.Process {
	return testkit.StartProcess(f.t, nodetest.NewCommandFor(f.t, binary,
		"work", "--redis", f.redis.URL(), "--cluster", "test", "--queue", "q", "--to", f.service, "--concurrency", "1"))
}

func submitNamedJob(n *queueFixture, name string) (location string) {
	return n.submitAsync("/calc/"+name, "body of "+name, "Idempotency-Key", name, "Authorization", "ann")
}

// storeState leaves a job in each state, overrides, a pushed gauge and an instance
// in Redis. The node must have one worker, which is left running the slow job.
func (f *releaseFixture) storeState(n *queueFixture) {
	f.locations = map[string]string{}
	for _, name := range []string{"finished", "fetched", "dead"} {
		f.locations[name] = submitNamedJob(n, name)
	}
	require.Equal(f.t, 200, n.waitForResult(f.locations["fetched"]).Status)
	require.Equal(f.t, 502, n.waitForResult(f.locations["dead"]).Status)
	f.locations["slow"] = submitNamedJob(n, "slow")
	testkit.WaitUntil(f.t, "the slow job runs", func() bool { return f.slowStarts.Load() == 1 })
	f.locations["queued"] = submitNamedJob(n, "queued")

	_, port, _ := net.SplitHostPort(strings.TrimPrefix(f.service, "http://"))
	n.MustCallAPI("POST", "/api/v1/heartbeats", `{"application": "shop", "instance": "web", "host": "127.0.0.1", "port": `+port+`, "every": "1h", "figures": {"load": 7}}`)
	n.MustCallAPI("PUT", "/api/v1/gauges/backlog", `{"value": 60}`)
	n.MustCallAPI("PATCH", "/api/v1/gates/busy", `{"high": 50, "low": 25}`)
	n.MustCallAPI("PATCH", "/api/v1/gates/policy", `{"config": {"limit": 10}}`)
	n.MustCallAPI("PATCH", "/api/v1/upstreams/shop", `{"limit": "off"}`)
	client := f.redis.NewClient()
	for table, record := range map[string]string{"instances": "web", "pushes": "backlog", "overrides": "upstream/shop"} {
		testkit.WaitUntil(f.t, "Redis has "+record, func() bool {
			return strings.Contains(fmt.Sprint(client.HGetAll(f.t.Context(), "tidegate:v1:{test:"+table+"}:records").Val()), record)
		})
	}
}

// requireStoredState checks what storeState left, through a node that has just started.
func (f *releaseFixture) requireStoredState(n *queueFixture) {
	t := f.t
	require.Equal(t, 503, n.Get("/busy").Status)
	require.EqualValues(t, 50, n.GetItem("gates", "busy").Get("cause.threshold").Int())
	require.Equal(t, 503, n.Get("/policy").Status)
	testkit.WaitUntil(t, "the plugin's verdict names the overridden limit", func() bool {
		return strings.Contains(n.MustCallAPI("GET", "/api/v1/requests", "").Body, `"value":60,"threshold":10`)
	})
	require.Equal(t, "off", n.GetItem("upstreams", "shop").Get("limiter.mode").Str)
	require.JSONEq(t, `["UP", 7]`, getInstance(n.Node, "web").Get("[status,figures.load]").Raw)
	require.Equal(t, "GET /shop ", n.Get("/shop").Body)

	for name, expected := range map[string]string{"finished": "done", "fetched": "done", "dead": "dead", "slow": "pending", "queued": "pending"} {
		require.Equal(t, expected, n.Get(f.locations[name]).Header.Get("Tidegate-Job-State"), name)
		require.Equal(t, f.locations[name], submitNamedJob(n, name), "the same Idempotency-Key is the same job")
	}
	require.JSONEq(t, `[["/calc/dead", 2, "the worker answered 503"]]`, n.MustCallAPI("GET", "/api/v1/queues/q/dead", "").JSON("#.[path,attempts,error]").Raw)
}

// finishJobs retries the dead letter, ends the slow job and checks every result.
func (f *releaseFixture) finishJobs(n *queueFixture, expectedSlowAttempt string) {
	f.failing.Store(false)
	n.MustCallAPI("POST", "/api/v1/queues/q/dead/retry", "")
	close(f.slowDone)
	for name, expectedAttempt := range map[string]string{"finished": "1", "fetched": "1", "dead": "1", "queued": "1", "slow": expectedSlowAttempt} {
		response := n.waitForResult(f.locations[name])
		require.Equal(f.t, "POST /calc/"+name+" body of "+name, response.Body)
		require.Equal(f.t, "ann", response.Header.Get("X-Caller"))
		require.Equal(f.t, expectedAttempt, response.Header.Get("X-Attempt"), name)
	}
	n.waitForQueueMetric("completed", 5)
}

// forEachDirection runs test with the released binary first and the current one
// second, and the other way round. The released binary builds the plugin, with its SDK.
func forEachDirection(t *testing.T, test func(f *releaseFixture, first, second string)) {
	released, current, project := nodetest.BuildReleased(t), nodetest.BuildBinary(t), filepath.Join(t.TempDir(), "policy")
	for _, command := range []string{"new", "build"} {
		output, err := nodetest.NewCommandFor(t, released, "plugin", command, project).CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	for name, binaries := range map[string][2]string{"released first": {released, current}, "current first": {current, released}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newReleaseFixture(t, filepath.Join(project, "plugin.wasm")), binaries[0], binaries[1])
		})
	}
}

func TestRelease_ReadsOtherVersionsState(t *testing.T) {
	forEachDirection(t, func(f *releaseFixture, first, second string) {
		writer, worker := f.startNode(first, "a"), f.startWorker(first)
		f.storeState(writer)
		writer.Kill()
		worker.Kill()

		reader := f.startNode(second, "a")
		f.requireStoredState(reader)
		f.startWorker(second)
		f.finishJobs(reader, "2")
	})
}

func TestRelease_RunsAlongsideOtherVersion(t *testing.T) {
	forEachDirection(t, func(f *releaseFixture, first, second string) {
		a, firstWorker := f.startNode(first, "a"), f.startWorker(first)
		f.storeState(a)
		b := f.startNode(second, "b")
		f.requireStoredState(b)
		waitForInstanceStatus(f.t, a.Node, "b", "UP")
		waitForInstanceStatus(f.t, b.Node, "a", "UP")

		f.startWorker(second)
		time.Sleep(3 * releaseClaimTimeout) // The second worker must not take the slow job over.
		f.finishJobs(b, "1")
		require.EqualValues(f.t, 1, f.slowStarts.Load())

		firstWorker.Kill() // So that replies come from the second release.
		for _, n := range []*queueFixture{a, b} {
			require.Equal(f.t, "POST /calc x", n.post("/calc", "x").Body)
		}
		testkit.WaitUntil(f.t, "both nodes count the same bytes", func() bool {
			return a.GetItem("queues", "q").Get("bytes").Int() == b.GetItem("queues", "q").Get("bytes").Int()
		})
		b.MustCallAPI("DELETE", "/api/v1/gates/policy/override", "")
		testkit.WaitUntil(f.t, "the override is gone on the other node", func() bool { return a.Get("/policy").Status == 200 })
	})
}
