package threadpool

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/source"
)

func probePool(t *testing.T, url, keys string) Status {
	t.Helper()
	file, err := config.Parse("proxy.toml", fmt.Sprintf("pool.p = { url = %q, timeout = '1m', %s }", url, keys))
	require.NoError(t, err)
	cfg, percent := file.Pools["p"], gauge.New("percent")
	p := New("p", cfg.Kind, map[string]*source.Feed{config.PoolPercent: source.NewFeed(percent, config.Transforms{})}, percent)
	p.NewJob(cfg, new(source.Derivations)).Probe(t.Context())
	return p.Status()
}

func assertStats(t *testing.T, expected string, s Status) {
	t.Helper()
	actual, err := json.Marshal(s.Stats)
	require.NoError(t, err)
	assert.JSONEq(t, expected, string(actual), s.Error)
}

func startServer(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestComputeStats_DerivesStateAndPercent(t *testing.T) {
	for _, c := range []struct {
		active, max, core float64
		expected          State
	}{
		{0, 1, 0, OK}, {1, 1, 0, Warn}, {8, 10, 0, OK}, {9, 10, 0, Warn}, {11, 10, 0, Warn},
		{3, -1, 10, Unknown}, {3, 0, 0, Unknown}, {7, 2147483647, 8, Warn}, {7, 2147483647, 0, Unknown},
	} {
		assert.Equal(t, c.expected, computeStats("", map[string]float64{"active": c.active, "max": c.max, "core": c.core}).State, "%+v", c)
	}
	for active := range 101 {
		assert.EqualValues(t, active, *computeStats("", map[string]float64{"active": float64(active), "max": 100}).Percent)
	}
}

func TestComputeStats_TreatsMinusOneAsUnknown(t *testing.T) {
	assert.Equal(t, Stats{State: Unknown}, computeStats("", map[string]float64{"active": -1, "max": -1, "core": -1}))
}

const twoPorts = `Pool status:OK, max:500, core:500, largest:51, active:1, task:51, service port: 12029;` +
	`Pool status:WARN, max:200, core:100, largest:200, active:199, task:900, service port: 20880`

const fullestPort = `{"member":"20880","status":"WARN","percent":99.5,"active":199,"max":200,"core":100,"largest":200,"tasks":951}`

func TestDubboStatus_ReadsHealthPage(t *testing.T) {
	url := startServer(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
		_, _ = fmt.Fprintf(w, `{"threadpool":{"status":{"message":%q}}}`, twoPorts)
	})
	const keys = `kind = "dubbo", source = "status"`
	assertStats(t, fullestPort, probePool(t, url, keys))
	assert.Len(t, probePool(t, url, keys).Members, 2)
	assert.Equal(t, 0.2, *probePool(t, url, keys+", name = 12029").Percent)
	assert.Contains(t, probePool(t, url, keys+", name = 1").Error, `["12029" "20880"]`)
}

func TestDubboConsole_ReadsStatusOrReportsError(t *testing.T) {
	console := func(response string) string {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		go func() {
			defer listener.Close()
			if conn, err := listener.Accept(); assert.NoError(t, err) {
				defer conn.Close()
				command, _ := bufio.NewReader(conn).ReadString('\n')
				assert.Equal(t, "status -l\r\n", command)
				_, _ = io.WriteString(conn, response+"\r\ndubbo>")
				_, _ = io.Copy(io.Discard, conn)
			}
		}()
		return "telnet://" + listener.Addr().String()
	}
	const keys = `kind = "dubbo", source = "console"`
	assertStats(t, fullestPort, probePool(t, console("| threadpool | WARN | "+twoPorts+" |\r\n| summary | WARN | |"), keys))
	off := probePool(t, console("Command: status disabled"), keys)
	assert.Equal(t, Unknown, off.State)
	assert.Contains(t, off.Error, "telnet parameter")
	assert.Contains(t, probePool(t, console(strings.Repeat("x", 1<<20)), keys).Error, "larger than the limit of 1 MiB")
}

func TestActuator_ReadsEachPoolByTag(t *testing.T) {
	pools := map[string]map[string]float64{
		"name:mail":          {"executor.active": 8, "executor.pool.max": 2147483647, "executor.pool.core": 8, "executor.completed": 5},
		"name:reports":       {"executor.active": 0, "executor.pool.max": 100, "executor.pool.core": 1, "executor.completed": 2},
		"name:taskScheduler": {"executor.active": 1, "executor.pool.max": 2147483647, "executor.pool.core": 1, "executor.completed": 9},
		"":                   {"executor.active": 8},
	}
	url := startServer(t, func(w http.ResponseWriter, r *http.Request) {
		if value, ok := pools[r.FormValue("tag")][path.Base(r.URL.Path)]; ok {
			_, _ = fmt.Fprintf(w, `{"measurements":[{"statistic":"VALUE","value":%v}],"availableTags":[{"tag":"name","values":["taskScheduler","reports","mail"]}]}`, value)
		} else if r.URL.Path == "/metrics" {
			_, _ = io.WriteString(w, `{"names":[]}`)
		} else {
			http.NotFound(w, r)
		}
	})
	assertStats(t, `{"member":"mail","status":"WARN","percent":100,"active":8,"max":8,"core":8,"completed":7}`, probePool(t, url, `kind = "executor"`))
	assert.Equal(t, OK, probePool(t, url, `kind = "executor", name = "reports"`).State)
	assert.Equal(t, "taskScheduler", probePool(t, url, `kind = "executor", name = "taskScheduler"`).Member)
	assert.Contains(t, probePool(t, url, `kind = "tomcat"`).Error, "no such metric: tomcat.threads.busy")
}

func TestPrometheus_ReadsEachPoolKind(t *testing.T) {
	url := startServer(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `
dubbo_thread_pool_active_size{thread_pool_name="DubboServerHandler-20880"} 50.0
dubbo_thread_pool_max_size{thread_pool_name="DubboServerHandler-20880"} 200.0
dubbo_thread_pool_active_size{thread_pool_name="registryNotification"} 1.0
dubbo_thread_pool_max_size{thread_pool_name="registryNotification"} 1.0
jetty_threads_busy 2.0
jetty_threads_config_max 8.0
jetty_threads_jobs 0.0
tomcat_threads_busy_threads{name="http-nio-8080",} 3.0
tomcat_threads_config_max_threads{name="http-nio-8080",} -1.0
`)
	})
	read := func(kind string) Status { return probePool(t, url, `source = "prometheus", kind = "`+kind+`"`) }
	assertStats(t, `{"member":"DubboServerHandler-20880","status":"OK","percent":25,"active":50,"max":200}`, read("dubbo"))
	assertStats(t, `{"status":"OK","percent":25,"active":2,"max":8,"queued":0}`, read("jetty"))
	assertStats(t, `{"member":"http-nio-8080","status":"UNKNOWN","active":3}`, read("tomcat"))
	assert.Contains(t, read("hikari").Error, "hikaricp_connections_active")
}

func FuzzParseStatus(f *testing.F) {
	f.Add(twoPorts)
	r := newReader(&config.Pool{Kind: "dubbo", Source: "status"})
	f.Fuzz(func(t *testing.T, text string) {
		var result reading
		if r.parseStatus(text, &result) == nil {
			assert.LessOrEqual(t, len(result.pools), strings.Count(text, "Pool status:"))
		}
	})
}

func TestExecutor_PercentAccountsForQueue(t *testing.T) {
	const unbounded = math.MaxInt32
	for name, c := range map[string]struct {
		core, max, queueCapacity, active, queued float64
		expected                                 string // Percent of max, and status.
	}{
		"unbounded queue, backlog":      {8, 100, unbounded, 8, 5000, "100 of 8 WARN"},
		"unbounded queue, half in use":  {8, 100, unbounded, 4, 0, "50 of 8 OK"},
		"unbounded queue, core size 0":  {0, 100, unbounded, 1, 5, "100 of 1 WARN"},
		"unbounded queue, eager growth": {8, 100, unbounded, 40, 0, "40 of 100 OK"},
		"large queue, backlog":          {8, 100, 100000, 8, 5000, "100 of 100 WARN"},
		"small queue, about to grow":    {8, 100, 10, 8, 10, "18 of 100 OK"},
		"no queue":                      {8, 100, 0, 8, 0, "8 of 100 OK"},
		"no queue, no maximum":          {8, unbounded, 0, 8, 0, "UNKNOWN"},
		"grown, no maximum":             {8, unbounded, 10, 40, 3, "UNKNOWN"},
		"scheduler, tasks not due":      {4, unbounded, unbounded, 1, 50, "25 of 4 OK"},
	} {
		values := map[string]float64{
			"executor.pool.core": c.core, "executor.pool.max": c.max, "executor.active": c.active,
			"executor.queued": c.queued, "executor.queue.remaining": c.queueCapacity - c.queued,
		}
		url := startServer(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/prometheus" {
				_, _ = fmt.Fprintf(w, `{"measurements":[{"statistic":"VALUE","value":%v}]}`, values[path.Base(r.URL.Path)])
				return
			}
			for metric, value := range values {
				unit := "threads"
				if strings.Contains(metric, "queue") {
					unit = "tasks"
				}
				_, _ = fmt.Fprintf(w, "%s_%s{name=\"mail\"} %v\n", strings.ReplaceAll(metric, ".", "_"), unit, value)
			}
		})
		for _, s := range []Status{probePool(t, url, `kind = "executor"`), probePool(t, url+"/prometheus", `kind = "executor", source = "prometheus"`)} {
			actual := string(s.State)
			if s.Percent != nil {
				actual = fmt.Sprintf("%v of %v %s", *s.Percent, *s.Max, s.State)
			}
			assert.Equal(t, c.expected, actual, name)
		}
	}
}

func TestDubboStatus_SeparatesPoolsByServiceKey(t *testing.T) {
	const format = "Pool status:OK, max:200, core:200, largest:200, active:%d, task:1, service port: %s"
	const keys = `kind = "dubbo", source = "status"`
	for _, wrapper := range []string{`{"message":"%s"}`, "| threadpool | WARN | %s |\r\n", "<td>%s</td>", "%s"} {
		url := startServer(t, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(w, wrapper, fmt.Sprintf(format+";"+format+";"+format, 200, `1\/com.example.Shop:1.0`, 2, "1/com.example.Cart", 0, "com.example.Mail"))
		})
		s := probePool(t, url, keys)
		assertStats(t, `{"member":"1/com.example.Shop:1.0","status":"WARN","percent":100,"active":200,"max":200,"core":200,"largest":200,"tasks":3}`, s)
		assert.Len(t, s.Members, 3)
		assert.Equal(t, new(0.0), probePool(t, url, keys+`, name = "com.example.Mail"`).Percent)
	}
}

func TestPool_EqualNamesDoNotHideExhaustedPool(t *testing.T) {
	url := startServer(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `
hikaricp_connections_active{pool="main",application="a"} 10
hikaricp_connections_active{pool="main",application="b"} 0
hikaricp_connections_max{application="a",pool="main"} 10
hikaricp_connections_max{application="b",pool="main"} 50
Pool status:WARN, max:10, active:10, service port: main;Pool status:OK, max:50, active:0, service port: main
`)
	})
	for _, keys := range []string{`kind = "hikari", source = "prometheus"`, `kind = "dubbo", source = "status", name = "main"`} {
		s := probePool(t, url, keys)
		assertStats(t, `{"member":"main","status":"WARN","percent":100,"active":10,"max":10}`, s)
		require.Len(t, s.Members, 2)
		assert.Equal(t, "main#2", s.Members[1].Member)
	}
}
