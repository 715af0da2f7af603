package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/jvmtest"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

// holdThreads blocks n Tomcat worker threads until jvm.Release is called.
func holdThreads(t *testing.T, jvm *jvmtest.Host, n int) {
	for range n {
		conn, err := net.Dial("tcp", strings.TrimPrefix(jvm.Tomcat, "http://"))
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		_, err = fmt.Fprint(conn, "GET /hold HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n")
		require.NoError(t, err)
	}
}

func waitForEventCount(t *testing.T, n *nodetest.Node, kind string, count int) {
	t.Helper()
	testkit.WaitUntil(t, fmt.Sprint(count, " events of kind ", kind), func() bool { return len(n.GetEvents(kind)) >= count })
	require.Len(t, n.GetEvents(kind), count)
}

func startTomcatNode(t *testing.T, jvm *jvmtest.Host, jolokiaURL, extraKeys string) *nodetest.Node {
	return nodetest.Start(t, fmt.Sprintf(`
		upstream.tomcat = { servers = [%q], limit = "off" }
		gate.threads = { type = "watermark", gauge = "pool.web.percent", high = 90, low = 50 }
		route = [{ upstream = "tomcat", gates = ["threads"] }]
		[pool.web]
		kind = "tomcat"
		source = "jolokia"
		url = %q
		every = "20ms"
		stale_after = "5m"
		%s`, jvm.Tomcat, jolokiaURL, extraKeys))
}

func TestJolokia_ReadsRealJVM(t *testing.T) {
	t.Parallel()
	jvm := jvmtest.Start(t)

	t.Run("attributes are read in one bulk request", func(t *testing.T) {
		n := nodetest.New(t, strings.ReplaceAll(`
			gauge.backlog = { AGENT, mbean = "demo:type=Servlet,name=Processor", attribute = "Backlog" }
			gauge.heap = { AGENT, mbean = "java.lang:type=Memory", attribute = "HeapMemoryUsage", path = "used" }
			gauge.pools = { AGENT, mbean = "java.lang:type=MemoryPool,*", attribute = "Usage", path = "used" }
			gauge.threads = { AGENT, mbean = "Tomcat:type=ThreadPool,name=*", attribute = "maxThreads" }
			gauge.typo = { AGENT, mbean = "java.lang:type=Memory", attribute = "Heap" }`,
			"AGENT", fmt.Sprintf(`source = "jolokia", timeout = "1m", url = %q`, jvm.Jolokia)))
		out, err := n.Run("validate", "--probe")
		require.Error(t, err)
		for _, line := range []string{`backlog +7 `, `heap +\d{6,} `, `pools +\d{6,} `, `threads +20 `, `typo +failed .*404.*Heap`, `1 of 5`} {
			assert.Regexp(t, line, out)
		}
	})

	t.Run("saturation escalates the alert and closes the gate", func(t *testing.T) {
		n := startTomcatNode(t, jvm, jvm.Jolokia, "")
		waitForGaugeValue(t, n, "pool.web.max", jvmtest.Threads)
		holdThreads(t, jvm, jvmtest.Threads/2)
		waitForEventCount(t, n, "alert.raised", 1)
		assert.Equal(t, "OK", n.GetItem("pools", "web").Get("status").Str)

		holdThreads(t, jvm, jvmtest.Threads/2)
		testkit.WaitUntil(t, "the highest threshold is reached", func() bool { return n.GetItem("pools", "web").Get("rung").Int() == 100 })
		raised := n.GetEvents("alert.raised")
		assert.Equal(t, "[50,10,20]", raised[0].Get("[rung,active,max]").Raw)
		assert.Equal(t, `[100,20,"WARN"]`, raised[len(raised)-1].Get("[rung,active,status]").Raw)
		assert.Equal(t, http.StatusServiceUnavailable, n.Get("/").Status)

		jvm.Release(jvmtest.Threads)
		waitForEventCount(t, n, "alert.cleared", 1)
		waitForEventCount(t, n, "gate.opened", 1)
		assert.Equal(t, http.StatusOK, n.Get("/").Status)
	})

	t.Run("a gate whose gauge the full pool serves does not flap", func(t *testing.T) {
		n := startTomcatNode(t, jvm, jvm.Tomcat+"/jolokia", `timeout = "300ms"`)
		holdThreads(t, jvm, jvmtest.Threads-2)
		waitForEventCount(t, n, "gate.closed", 1)
		holdThreads(t, jvm, 2)
		testkit.WaitUntil(t, "polls fail", func() bool { return strings.Contains(n.GetItem("pools", "web").Get("error").Str, "no response") })
		assert.Equal(t, http.StatusServiceUnavailable, n.Get("/").Status)
		assert.Empty(t, n.GetEvents("gate.opened"))

		jvm.Release(jvmtest.Threads)
		waitForEventCount(t, n, "gate.opened", 1)
		assert.Empty(t, n.GetEvents("gauge.stale"))
	})
}

func TestPrometheusGauge_ReadsRealNodeExporter(t *testing.T) {
	t.Parallel()
	address := testkit.ReserveAddress(t)
	exporter := testkit.StartProcess(t, exec.Command(testkit.RequireProgram(t, "prometheus-node-exporter"),
		"--web.listen-address="+address, "--collector.disable-defaults", "--collector.meminfo", "--collector.cpu"))
	exporter.WaitUntilReady("the exporter listens", func() bool { return testkit.IsListening(address) })
	n := nodetest.New(t, strings.ReplaceAll(`
		gauge.total = { SCRAPE, metric = "node_memory_MemTotal_bytes" }
		gauge.free = { SCRAPE, metric = "node_memory_MemAvailable_bytes" }
		gauge.used = { source = "expr", expr = "100 * (total - free) / total" }
		gauge.busy = { SCRAPE, metric = 'node_cpu_seconds_total{mode!~"idle|iowait"}', transform = "rate", every = "200ms" }
		gauge.pushed = { source = "push" }
		gauge.twice = { source = "expr", expr = "2 * pushed" }`,
		"SCRAPE", `source = "prometheus", timeout = "1m", url = "`+address+`/metrics"`))
	out, err := n.Run("validate", "--probe")
	require.NoError(t, err, out)
	for _, line := range []string{`total +\d{9,} `, `used +\d\d?\.\d+ `, `busy +\d`, `twice +- +requires a running node`} {
		assert.Regexp(t, line, out)
	}
}

func TestGaugePool_LogsAndNotifiesOnce(t *testing.T) {
	t.Parallel()
	webhookIDs := make(chan string, 10)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { webhookIDs <- r.Header.Get("Webhook-Id") }))
	defer hook.Close()
	stats := startStatsService(t, `{"busy": 57}`)
	config := fmt.Sprintf(`
		gauge.busy = { source = "json", url = %q, path = "busy", every = "20ms", stale_after = "5m" }
		pool.own = { kind = "gauges", active = "busy", max = 100, log = "100ms", ladder = [57, 90] }
		notifier.hook = { type = "webhook", url = %q }`, stats.URL, hook.URL)
	n := nodetest.Start(t, config)
	waitForEventCount(t, n, "alert.raised", 1)
	assert.Equal(t, n.GetEvents("alert.raised")[0].Get("id").Str, <-webhookIDs)
	n.WaitUntilReady("the pool is logged", func() bool { return strings.Contains(n.Output(), `"pool":"own","status":"OK","percent":57`) })

	n.Reload(config)
	assert.Equal(t, `[true,57]`, n.GetItem("alerts", "pool.own").Get("[raised,rung]").Raw)
	stats.body.Store(`{"busy": 0}`)
	waitForEventCount(t, n, "alert.cleared", 1)
	assert.Equal(t, n.GetEvents("alert.cleared")[0].Get("id").Str, <-webhookIDs)
	assert.Len(t, n.GetEvents("alert.raised"), 1)
}

func TestNotifier_DeduplicatesAcrossNodes(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var kinds []string
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		kinds = append(kinds, gjson.GetBytes(body, "kind").Str)
	}))
	defer hook.Close()
	getReceivedKinds := func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(kinds)
	}
	stats, redis := startStatsService(t, "0"), redistest.Start(t)
	config := fmt.Sprintf(`
		gauge.busy = { source = "json", url = %q, path = "@this", every = "20ms", stale_after = "5m" }
		alert.busy = { gauge = "busy", ladder = [50] }
		notifier.hook = { type = "webhook", url = %q, events = ["alert.*"] }`, stats.URL, hook.URL)
	a, b := nodetest.Start(t, config+formatClusterSection(redis.URL(), "a")), nodetest.Start(t, config+formatClusterSection(redis.URL(), "b"))

	// A second notification of the first change would come before that of the second.
	for _, step := range [][2]string{{"60", "alert.raised"}, {"0", "alert.cleared"}} {
		stats.body.Store(step[0])
		waitForEventCount(t, a, step[1], 2)
		waitForEventCount(t, b, step[1], 2)
		testkit.WaitUntil(t, "the webhook receives "+step[1], func() bool { return slices.Contains(getReceivedKinds(), step[1]) })
	}
	assert.Equal(t, []string{"alert.raised", "alert.cleared"}, getReceivedKinds())
}
