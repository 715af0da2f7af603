package bench

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

const pushedGate = `
gauge.load = { source = "push" }
gate.busy = { type = "watermark", gauge = "load", high = 1, low = 0 }
route = [{ respond = 200, gates = ["busy"] }]`

func formatMemberConfig(redis *redistest.Server, index int, config string) string {
	return fmt.Sprintf("%s\n[cluster]\nredis = %q\nname = 'bench'\nnode = '%d'\n", config, redis.URL(), index)
}

// startMembers returns a cluster with the default heartbeat, whose nodes are named
// by their index and see each other.
func startMembers(t testing.TB, redis *redistest.Server, count int, config string) (nodes []*nodetest.Node) {
	for i := range count {
		nodes = append(nodes, nodetest.Start(t, formatMemberConfig(redis, i, config)))
	}
	pollAllNodes(t, nodes, func(n *nodetest.Node) bool {
		return n.MustCallAPI("GET", "/api/v1/cluster", "").JSON("nodes_up").Int() == int64(count)
	})
	return nodes
}

// pollAllNodes polls each node every millisecond until condition is true for it.
func pollAllNodes(t testing.TB, nodes []*nodetest.Node, condition func(*nodetest.Node) bool) {
	start := time.Now()
	for _, n := range nodes {
		for ; !condition(n); time.Sleep(time.Millisecond) {
			require.Less(t, time.Since(start), testkit.DefaultTimeout)
		}
	}
}

// BenchmarkClusterSpread measures the time from the start of an API call on one of
// three nodes until the responses of all three reflect the change.
func BenchmarkClusterSpread(b *testing.B) {
	for _, change := range []struct{ name, method, path, closing, opening string }{
		{"gauge", "PUT", "/api/v1/gauges/load", `{"value": 1}`, `{"value": 0}`},
		{"override", "PATCH", "/api/v1/gates/busy", `{"mode": "closed"}`, `{"mode": "enforce"}`},
	} {
		b.Run(change.name, func(b *testing.B) {
			nodes := startMembers(b, redistest.Start(b), 3, pushedGate)
			var delays []time.Duration
			for i := range 100 {
				time.Sleep(rand.N(30 * time.Millisecond))
				body, status := change.closing, http.StatusServiceUnavailable
				if i%2 == 1 {
					body, status = change.opening, http.StatusOK
				}
				start := time.Now()
				nodes[i%3].MustCallAPI(change.method, change.path, body)
				pollAllNodes(b, nodes, func(n *nodetest.Node) bool { return n.Get("/").Status == status })
				delays = append(delays, time.Since(start))
			}
			b.ReportMetric(toMilliseconds(getPercentile(delays, 50)), "p50-ms")
			b.ReportMetric(toMilliseconds(getPercentile(delays, 100)), "worst-ms")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkClusterNodeKilled kills each of three nodes just after a heartbeat, which is
// the worst case, and measures the time until both others list it as OFFLINE.
func BenchmarkClusterNodeKilled(b *testing.B) {
	const period = time.Second
	nodes := startMembers(b, redistest.Start(b), 3, "")
	var maxDelay time.Duration
	for i, victim := range nodes {
		getMemberField := func(n *nodetest.Node, name string) string {
			return n.MustCallAPI("GET", "/api/v1/instances", "").JSON(fmt.Sprintf(`#(instance=="%d").%s`, i, name)).Str
		}
		lastSeen := getMemberField(victim, "seen")
		pollAllNodes(b, nodes[i:i+1], func(n *nodetest.Node) bool { return getMemberField(n, "seen") != lastSeen })
		time.Sleep(5 * time.Millisecond) // Lets the heartbeat reach Redis.
		killed := time.Now()
		victim.Kill()
		pollAllNodes(b, nodes, func(n *nodetest.Node) bool { return n == victim || getMemberField(n, "status") == "OFFLINE" })
		maxDelay = max(maxDelay, time.Since(killed))
		victim.Start()
	}
	b.ReportMetric(float64(maxDelay)/float64(period), "worst-periods")
	b.ReportMetric(0, "ns/op")
}

// formatDelayScript returns a wrk script that waits for pause before each request on a connection.
func formatDelayScript(pause time.Duration) string {
	return fmt.Sprintf("function delay() return %d end", pause.Milliseconds())
}

// readRedisUsage returns the commands and the network bytes since Redis started.
func readRedisUsage(t testing.TB, redis *redistest.Server) (commands, bytes float64) {
	stats := redis.NewClient().InfoMap(t.Context(), "stats")
	parseNumber := func(name string) float64 {
		value, err := strconv.ParseFloat(stats.Item("Stats", name), 64)
		require.NoError(t, err)
		return value
	}
	return parseNumber("total_commands_processed"), parseNumber("total_net_input_bytes") + parseNumber("total_net_output_bytes")
}

// BenchmarkClusterRedisTraffic counts one node's Redis commands, including those
// inside scripts, at three request rates.
func BenchmarkClusterRedisTraffic(b *testing.B) {
	const duration = 4 * time.Second
	redis := redistest.Start(b)
	n := startMembers(b, redis, 1, pushedGate)[0]
	n.MustCallAPI("PUT", "/api/v1/gauges/load", `{"value": 0}`)
	time.Sleep(time.Second) // Scripts are loaded on first use.
	for _, pause := range []time.Duration{100 * time.Millisecond, 4 * time.Millisecond, 0} {
		b.Run(fmt.Sprint("pause=", pause), func(b *testing.B) {
			commandsBefore, bytesBefore := readRedisUsage(b, redis)
			start := time.Now()
			result := wrkLoad{URL: n.URL, Connections: 4, Duration: duration, Script: includeIf(pause > 0, formatDelayScript(pause))}.run(b)
			commands, bytes := readRedisUsage(b, redis)
			seconds := time.Since(start).Seconds()
			b.ReportMetric(float64(result.Requests)/seconds, "requests/s")
			b.ReportMetric((commands-commandsBefore)/seconds, "commands/s")
			b.ReportMetric((bytes-bytesBefore)/seconds, "redis-B/s")
			b.ReportMetric(0, "ns/op")
		})
	}
}
