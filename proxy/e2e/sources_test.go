package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

// A statsService responds to every request with body, or hangs if body is empty.
type statsService struct {
	*httptest.Server
	body atomic.Value
}

func startStatsService(t *testing.T, body string) *statsService {
	s := new(statsService)
	s.body.Store(body)
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := s.body.Load()
		if body == "" {
			<-r.Context().Done()
		}
		_, _ = fmt.Fprint(w, body)
	}))
	t.Cleanup(s.Close)
	return s
}

func waitForGaugeValue(t *testing.T, n *nodetest.Node, name string, value float64) {
	t.Helper()
	testkit.WaitUntil(t, fmt.Sprint(name, " is ", value), func() bool {
		g := n.GetItem("gauges", name)
		return !g.Get("stale").Bool() && g.Get("value").Float() == value
	})
}

func TestGauge_HungSourceGoesStaleOnceAndBlocksNoOther(t *testing.T) {
	t.Parallel()
	hanging, redis := startStatsService(t, ""), redistest.Start(t)
	n := nodetest.Start(t, fmt.Sprintf(`
		[gauge.hanging]
		source = "json"
		url = %q
		path = "queue.backlog"
		every = "20ms"
		stale_after = "2s"
		[gauge.mail]
		source = "redis"
		url = %q
		keys = ["wait", "urgent"]
		every = "20ms"`, hanging.URL, redis.URL()))

	require.NoError(t, redis.NewClient().RPush(t.Context(), "wait", 1, 2, 3).Err())
	waitForGaugeValue(t, n, "mail", 3)
	assert.Contains(t, n.GetItem("gauges", "mail").Get("note").Str, "urgent")

	testkit.WaitUntil(t, "the gauge is reported", func() bool { return len(n.GetEvents("gauge.stale")) > 0 })
	hanging.body.Store(`{"queue": {"backlog": "12"}}`)
	waitForGaugeValue(t, n, "hanging", 12)
	require.Len(t, n.GetEvents("gauge.stale"), 1)
	assert.Equal(t, "hanging", n.GetEvents("gauge.stale")[0].Get("subject").Str)
	assert.Len(t, n.GetEvents("gauge.fresh"), 1)
}

func TestGauge_KeepsValueOfUnchangedSourceOnReload(t *testing.T) {
	t.Parallel()
	stats := startStatsService(t, `{"a": 1, "b": 2}`)
	formatConfig := func(every, path string) string {
		return fmt.Sprintf(`
			gauge.same = { source = "json", url = %[1]q, path = "a", every = %q, stale_after = "1h" }
			gauge.changed = { source = "json", url = %[1]q, path = %[3]q }`, stats.URL, every, path)
	}
	n := nodetest.Start(t, formatConfig("1s", "a"))
	waitForGaugeValue(t, n, "changed", 1)

	stats.body.Store("")
	n.Reload(formatConfig("2s", "b"))
	waitForGaugeValue(t, n, "same", 1)
	assert.True(t, n.GetItem("gauges", "changed").Get("stale").Bool())
	assert.Empty(t, n.GetEvents("gauge.stale"))
}

func TestHeaderGauge_UpdatesGateWithinOneResponse(t *testing.T) {
	t.Parallel()
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Backlog", r.Header.Get("Say"))
		w.Header().Set("Endpoint-Load-Metrics", "TEXT cpu_utilization=0.5, named_metrics.queue=3")
	}))
	defer service.Close()
	n := nodetest.Start(t, fmt.Sprintf(`
		upstream.shop = { servers = [%q] }
		gauge.backlog = { source = "header", upstream = "shop", header = "x-backlog" }
		gauge.cpu = { source = "header", upstream = "shop", metric = "cpu_utilization" }
		gauge.queue = { source = "header", upstream = "shop", metric = "named_metrics.queue" }
		gauge.load = { source = "expr", expr = "backlog + queue" }
		gate.busy = { type = "watermark", gauge = "load", high = 50, low = 25 }
		route = [{ upstream = "shop", gates = ["busy"] }]`, service.URL))

	response := n.Get("/", "Say", "47")
	assert.NotContains(t, response.Header, "X-Backlog")
	assert.NotContains(t, response.Header, "Endpoint-Load-Metrics")
	assert.True(t, n.GetItem("gates", "busy").Get("closed").Bool())
	assert.Equal(t, 0.5, n.GetItem("gauges", "cpu").Get("value").Float())

	testkit.WaitUntil(t, "a probe request is admitted", func() bool { return n.Get("/", "Say", "1").Status == http.StatusOK })
	assert.False(t, n.GetItem("gates", "busy").Get("closed").Bool())
}

func TestUpstreamGauge_PollsEveryServer(t *testing.T) {
	t.Parallel()
	a, b, hanging := startStatsService(t, "busy=3"), startStatsService(t, "busy=5"), startStatsService(t, "")
	const commonKeys = `source = "text", upstream = "shop", url = "/stats", pattern = 'busy=(\d+)', every = "20ms", stale_after = "5m"`
	n := nodetest.Start(t, fmt.Sprintf(`
		upstream.shop = { servers = [%q, %q, %q] }
		gauge.sum = { %[4]s, combine = "sum" }
		gauge.mean = { %[4]s, combine = "mean" }
		gauge.max = { %[4]s }`, a.URL, b.URL, hanging.URL, commonKeys))
	for name, value := range map[string]float64{"sum": 8, "mean": 4, "max": 5} {
		waitForGaugeValue(t, n, name, value)
	}

	b.body.Store("too busy to say")
	testkit.WaitUntil(t, "the failure is noted", func() bool { return n.GetItem("gauges", "sum").Get("note").Exists() })
	a.body.Store("busy=4")
	waitForGaugeValue(t, n, "sum", 9) // The failing server's last value is kept.
}

func TestSentGauge_AcceptsEveryNumberForm(t *testing.T) {
	t.Parallel()
	n := nodetest.Start(t, `
		gauge.pushed = { source = "push" }
		gauge.reported = { source = "instances", application = "shop", figure = "backlog" }`)
	for text, expected := range map[string]float64{`"3"`: 3, `4`: 4, `" 8.0e+10"`: 8e10, `true`: 1, `false`: 0} {
		n.MustCallAPI("PUT", "/api/v1/gauges/pushed", `{"value": `+text+`}`)
		waitForGaugeValue(t, n, "pushed", expected)
		n.MustCallAPI("POST", "/api/v1/heartbeats", `{"application": "shop", "instance": "a", "figures": {"backlog": `+text+`}}`)
		waitForGaugeValue(t, n, "reported", expected)
	}
	for _, text := range []string{`null`, `""`, `"NaN"`, `"many"`, `1e999`, `[1]`, `{}`} {
		response := n.CallAPI("PUT", "/api/v1/gauges/pushed", `{"value": `+text+`}`)
		assert.Equal(t, http.StatusBadRequest, response.Status, text)
		assert.Contains(t, response.Body, "not a finite number", text)
	}
}

func TestUpstreamGauge_ErrorRateIsZeroBeforeFirstError(t *testing.T) {
	t.Parallel()
	stats := startStatsService(t, `http_requests_total{status="200"} 7`)
	n := nodetest.Start(t, fmt.Sprintf(`
		upstream.shop.servers = [%q]
		[gauge.failures]
		source = "prometheus"
		upstream = "shop"
		url = "/metrics"
		metric = 'http_requests_total{status=~"5.."}'
		transform = "rate"
		combine = "sum"
		every = "20ms"`, stats.URL))
	waitForGaugeValue(t, n, "failures", 0)
	assert.Contains(t, n.GetItem("gauges", "failures").Get("note").Str, "no series matches")
}
