package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/redisconn"
	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
	"github.com/tidegate/tidegate/sdk/heartbeat"
)

// startHeartbeats sends the heartbeats of instance from after delay until the test ends.
func startHeartbeats(t testing.TB, delay time.Duration, send heartbeat.Sender, instance heartbeat.Instance) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	instance.Log = slog.New(slog.DiscardHandler)
	running.Go(func() {
		time.Sleep(delay)
		_ = heartbeat.Run(t.Context(), send, instance) // Callers check that it is UP.
	})
}

func newRedisSender(t testing.TB, redis *redistest.Server) heartbeat.Sender {
	url, err := redisconn.Parse(redis.URL())
	require.NoError(t, err)
	redisconn.RedirectLog(slog.New(slog.DiscardHandler))
	client := url.NewClient()
	t.Cleanup(func() { _ = client.Close() })
	return heartbeat.ToRedis(client, "bench")
}

// newDedicatedHTTPSender is like heartbeat.ToNode, but has its own connection, as a separate process would.
func newDedicatedHTTPSender(t testing.TB, n *nodetest.Node) heartbeat.Sender {
	client := &http.Client{Transport: new(http.Transport)}
	t.Cleanup(client.CloseIdleConnections)
	return func(ctx context.Context, payload []byte) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, n.Admin+"/api/v1/heartbeats", bytes.NewReader(payload))
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+nodetest.ServiceToken)
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		_, err = io.Copy(io.Discard, response.Body)
		return err
	}
}

func countUpInstances(n *nodetest.Node) int {
	return len(n.MustCallAPI("GET", "/api/v1/instances", "").JSON(`#(status=="UP")#.id`).Array())
}

// BenchmarkClusterInstances sends heartbeats of 5,000 instances every 5 s, to Redis or evenly
// to three nodes, which sum one of their metrics. It reports the busiest node.
func BenchmarkClusterInstances(b *testing.B) {
	const instances, period, duration = 5000, 5 * time.Second, 10 * time.Second
	for _, via := range []string{"redis", "http"} {
		b.Run(via, func(b *testing.B) {
			redis := redistest.Start(b)
			nodes := startMembers(b, redis, 3, `gauge.backlog = { source = "instances", application = "shop", figure = "backlog" }`)
			send := newRedisSender(b, redis)
			for i := range instances {
				if via == "http" {
					send = newDedicatedHTTPSender(b, nodes[i%3])
				}
				startHeartbeats(b, period*time.Duration(i)/instances, send, heartbeat.Instance{
					Application: "shop", Name: fmt.Sprint("shop-", i), Version: "1.4.2", Every: period,
					Figures: func() map[string]float64 {
						return map[string]float64{"backlog": 1, "today": float64(time.Now().Unix())}
					},
				})
			}
			time.Sleep(period + time.Second)
			percentages := measureCPUPercent(b, duration, redis.PID(), nodes[0].PID(), nodes[1].PID(), nodes[2].PID())
			listLatencies := timeCalls(20, 20*time.Millisecond, func() { nodes[0].MustCallAPI("GET", "/api/v1/instances", "") })
			for _, n := range nodes {
				require.Equal(b, instances+len(nodes), countUpInstances(n))
				require.EqualValues(b, instances, n.GetItem("gauges", "backlog").Get("value").Int())
			}
			b.ReportMetric(percentages[0], "redis-%core")
			b.ReportMetric(getPercentile(percentages[1:], 100), "node-%core")
			b.ReportMetric(toMilliseconds(getPercentile(listLatencies, 50)), "list-p50-ms")
			b.ReportMetric(toMilliseconds(getPercentile(listLatencies, 100)), "list-worst-ms")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// measureCPUPercent returns each process's CPU usage over the next duration, as a percentage of one core.
func measureCPUPercent(t testing.TB, duration time.Duration, pids ...int) []float64 {
	percentages := make([]float64, len(pids))
	for i, pid := range pids {
		percentages[i] = getCPUTime(t, pid).Seconds()
	}
	time.Sleep(duration)
	for i, pid := range pids {
		percentages[i] = 100 * (getCPUTime(t, pid).Seconds() - percentages[i]) / duration.Seconds()
	}
	return percentages
}

// startDiscoveryCluster returns three nodes whose requests succeed only while they retain
// both an override and the two servers that send heartbeats to Redis every second.
func startDiscoveryCluster(t testing.TB, redis *redistest.Server) []*nodetest.Node {
	nodes := startMembers(t, redis, 3, `
		upstream.shop = { discover = "shop" }
		gauge.load = { source = "push" }
		gate.busy = { type = "watermark", gauge = "load", high = 1, low = 0, mode = "closed" }
		route = [{ upstream = "shop", gates = ["busy"] }]`)
	nodes[0].MustCallAPI("PATCH", "/api/v1/gates/busy", `{"mode": "off"}`)
	for range 2 {
		address := testkit.ReserveAddress(t)
		startNginx(t, address, fmt.Sprintf("server { listen %s; return 200 ok; }", address))
		startHeartbeats(t, 0, newRedisSender(t, redis), heartbeat.Instance{
			Application: "shop", Host: "127.0.0.1", Port: int(netip.MustParseAddrPort(address).Port()), Every: time.Second,
		})
	}
	pollAllNodes(t, nodes, func(n *nodetest.Node) bool {
		return n.GetItem("upstreams", "shop").Get("up").Int() == 2 && n.Get("/").Status == http.StatusOK
	})
	return nodes
}

// BenchmarkClusterRedisOutage makes Redis unreachable for 5 s while three nodes are under
// load. The cluster has recovered when each node lists all nodes and instances as UP and
// Redis has the override. "undisturbed" gives the baseline latencies.
func BenchmarkClusterRedisOutage(b *testing.B) {
	signal := func(s syscall.Signal) func(*redistest.Server) { return func(r *redistest.Server) { r.Signal(s) } }
	for _, outage := range []struct {
		name       string
		begin, end func(*redistest.Server)
	}{
		{"undisturbed", signal(syscall.SIGCONT), signal(syscall.SIGCONT)},
		{"frozen", signal(syscall.SIGSTOP), signal(syscall.SIGCONT)},
		{"killed-restarted-empty", func(r *redistest.Server) { r.Kill() }, (*redistest.Server).Start},
	} {
		b.Run(outage.name, func(b *testing.B) {
			redis := redistest.Start(b)
			nodes := startDiscoveryCluster(b, redis)
			var waits []func() wrkResult
			for _, n := range nodes {
				waits = append(waits, wrkLoad{URL: n.URL, Connections: 4, Duration: 11 * time.Second, Script: formatDelayScript(2 * time.Millisecond)}.start(b))
			}
			time.Sleep(500 * time.Millisecond)
			outage.begin(redis)
			time.Sleep(5 * time.Second)
			recoveryStart, client := time.Now(), redis.NewClient()
			outage.end(redis)
			pollAllNodes(b, nodes, func(n *nodetest.Node) bool {
				time.Sleep(20 * time.Millisecond) // Keeps the polling load negligible.
				return countUpInstances(n) == 5 && client.HExists(b.Context(), redisconn.Keys("bench").Key("overrides", "records"), "=gate/busy").Val()
			})
			b.ReportMetric(time.Since(recoveryStart).Seconds(), "healed-s")
			var total wrkResult
			for _, wait := range waits {
				r := wait()
				total.Requests += r.Requests
				total.Refused += r.Refused
				total.SocketErrors += r.SocketErrors
				total.P99, total.Max = max(total.P99, r.P99), max(total.Max, r.Max)
			}
			require.NotContains(b, nodes[0].MustCallAPI("GET", "/api/v1/events", "").Body, "OFFLINE")
			reportFailures(b, total)
			b.ReportMetric(toMilliseconds(total.P99), "p99-ms")
			b.ReportMetric(toMilliseconds(total.Max), "slowest-ms")
		})
	}
}
