package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
)

const deferringWatermark = `type = "watermark"
gauge = "load"
high = 50
low = 25
verdict = "defer"`

// startDeferringNode starts a node in front of service. setLoad sets the gauge that its deferring gate reads.
func startDeferringNode(t *testing.T, service http.HandlerFunc) (r *queueFixture, setLoad func(int64)) {
	var load atomic.Int64
	stats := startHTTPServer(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"load": %d}`, load.Load()) })
	setLoad = func(value int64) {
		load.Store(value)
		testkit.WaitUntil(t, "the gauge has the new value", func() bool { return r.GetItem("gauges", "load").Get("value").Int() == value })
	}
	r = startQueue(t, fmt.Sprintf(`max_attempts = 1
[upstream.shop]
servers = [%q]
limit = 1
max_wait = "10ms"
[gauge.load]
source = "json"
url = %q
path = "load"
every = "50ms"
[gate.later]
`+deferringWatermark+`
[[route]]
name = "shop"
upstream = "shop"
queue = "q"
gates = ["later"]`, startHTTPServer(t, service), stats))
	r.WaitUntilReady("the leader has granted the node its permit", func() bool { return r.GetItem("upstreams", "shop").Get("limiter.limit").Int() == 1 })
	return r, setLoad
}

func TestDefer_DeliversWhenGateOpens(t *testing.T) {
	t.Parallel()
	var served atomic.Int32
	r, setLoad := startDeferringNode(t, func(w http.ResponseWriter, request *http.Request) {
		served.Add(1)
		echoJob(w, request)
	})
	setLoad(50)
	var locations []string
	for i := range 5 {
		response := r.post("/orders", strconv.Itoa(i))
		require.Equal(t, 202, response.Status)
		locations = append(locations, response.Header.Get("Location"))
	}
	require.Equal(t, 503, r.Get("/orders").Status)
	require.Equal(t, 503, r.Do("HEAD", r.URL, "").Status)
	require.Equal(t, 503, r.post("/orders", "", "Connection", "Upgrade", "Upgrade", "websocket").Status)
	require.JSONEq(t, "[0,3,5]", r.GetItem("routes", "shop").Get("[admitted,shed,deferred]").Raw)
	r.waitForQueueMetric("backlog", 5)
	require.Zero(t, served.Load())

	setLoad(25)
	for i, location := range locations {
		response := r.waitForResult(location)
		require.Equal(t, "POST /orders "+strconv.Itoa(i), response.Body)
		require.Equal(t, "1", response.Header.Get("X-Attempt"))
	}
	require.EqualValues(t, 5, served.Load())
}

func TestDefer_LimiterRejectionConsumesNoAttempt(t *testing.T) {
	t.Parallel()
	entered, release := make(chan struct{}), make(chan struct{})
	r, setLoad := startDeferringNode(t, func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/slow" {
			close(entered)
			<-release
		}
		echoJob(w, request)
	})
	finish := sync.OnceFunc(func() { close(release) })
	defer finish()
	slow := make(chan int, 1)
	go func() { slow <- r.Get("/slow").Status }()
	select {
	case <-entered:
	case status := <-slow:
		require.FailNow(t, "the first request did not reach the service", "status %d", status)
	}
	setLoad(50)
	location := r.submitAsync("/orders", "a")
	setLoad(0)
	testkit.WaitUntil(t, "the limiter has rejected the job", func() bool { return r.GetItem("queues", "q").Get("lanes.0.retrying").Int() == 1 })
	finish()
	require.Equal(t, 200, <-slow)
	require.Equal(t, "1", r.waitForResult(location).Header.Get("X-Attempt"))
}

func TestDefer_AcceptsPluginVerdict(t *testing.T) {
	t.Parallel()
	r, setLoad := startDeferringNode(t, echoJob)
	r.Reload(strings.Replace(r.config, deferringWatermark, `type = "plugin"
bundled = "backpressure"
gauges = ["load"]
config = { high = 50, low = 25, verdict = "defer" }`, 1))
	setLoad(50)
	testkit.WaitUntil(t, "the gate has closed", func() bool { return r.Get("/orders").Status == 503 })
	response := r.post("/orders", "a")
	require.Equal(t, 202, response.Status)
	setLoad(25)
	require.Equal(t, "POST /orders a", r.waitForResult(response.Header.Get("Location")).Body)
}

func TestDefer_RenamedRouteDeliversExistingJobs(t *testing.T) {
	t.Parallel()
	r, setLoad := startDeferringNode(t, echoJob)
	setLoad(50)
	location := r.submitAsync("/orders", "a")
	renamed := strings.Replace(r.config, `name = "shop"`, "name = 'store'\nformerly = ['shop']", 1)
	r.Configure(renamed + "\n[[route]]\npath = '/shop'\nupstream = 'shop'\nqueue = 'q'")
	require.Contains(t, r.CallAPI("POST", "/api/v1/reload", "").Body, "remove it from one route")
	r.Reload(renamed)
	setLoad(0)
	require.Equal(t, "POST /orders a", r.waitForResult(location).Body)
	require.Empty(t, r.GetEvents("queue.stranded"))
}

func TestDefer_ReportsJobsStrandedByReload(t *testing.T) {
	t.Parallel()
	r, setLoad := startDeferringNode(t, echoJob)
	setLoad(50)
	location := r.submitAsync("/orders", "a")
	r.Reload(strings.Replace(r.config, `name = "shop"`, `name = "store"`, 1))
	r.waitForQueueMetric("stranded.deferred:shop", 1)
	require.Len(t, r.GetEvents("queue.stranded"), 1)
	require.Contains(t, r.MustCallAPI("GET", "/metrics", "").Body, `tidegate_queue_stranded{queue="q"} 1`)

	r.Reload(strings.NewReplacer("[queue.q]", "[queue.other]", `queue = "q"`, `queue = "other"`).Replace(r.config))
	testkit.WaitUntil(t, "the queue's removal is reported", func() bool { return len(r.GetEvents("queue.stranded")) == 2 })

	r.Reload(r.config)
	setLoad(0)
	require.Equal(t, "POST /orders a", r.waitForResult(location).Body)
	require.False(t, r.GetItem("queues", "q").Get("stranded").Exists())
}
