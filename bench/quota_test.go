package bench

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit/concurrencytest"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

// A quotaCluster is three nodes with a fixed limit, in front of a 2 s service.
type quotaCluster struct {
	*testing.B
	redis   *redistest.Server
	service *concurrencytest.Service
	nodes   []*nodetest.Node
}

func (c *quotaCluster) formatConfig(upstream string, limit int) string {
	return fmt.Sprintf("upstream.%s = { servers = [%q], limit = %d }\nroute = [{ upstream = %[1]q }]", upstream, c.service.URL, limit)
}

// reloadNodes reloads one node after another.
func (c *quotaCluster) reloadNodes(upstream string, limit int, interval time.Duration) {
	for i, n := range c.nodes {
		n.Reload(formatMemberConfig(c.redis, i, c.formatConfig(upstream, limit)))
		time.Sleep(interval)
	}
}

// runOutage measures during a fault and until the nodes have recovered from it.
func (c *quotaCluster) runOutage(begin, end func()) {
	begin()
	time.Sleep(10 * time.Second)
	end()
	time.Sleep(10 * time.Second)
}

// measureLowerLimit measures from when the requests under the old limit have ended.
func (c *quotaCluster) measureLowerLimit() {
	time.Sleep(3 * time.Second)
	c.service.TakeConcurrency()
	time.Sleep(10 * time.Second)
}

func (c *quotaCluster) setMaxMemory(bytes string) {
	require.NoError(c, c.redis.NewClient().ConfigSet(c.Context(), "maxmemory", bytes).Err())
}

// BenchmarkClusterFixedLimit offers 30 requests per second at limit = 12, and counts
// the concurrent requests at the service.
func BenchmarkClusterFixedLimit(b *testing.B) {
	for _, scenario := range []struct {
		name string
		run  func(*quotaCluster)
	}{
		{"steady", func(*quotaCluster) { time.Sleep(20 * time.Second) }},
		{"override-11-and-back", func(c *quotaCluster) {
			c.nodes[0].MustCallAPI("PATCH", "/api/v1/upstreams/shop", `{"limit": 11}`)
			time.Sleep(10 * time.Second)
			c.nodes[1].MustCallAPI("DELETE", "/api/v1/upstreams/shop/override", "")
			time.Sleep(10 * time.Second)
		}},
		{"reload-and-rename", func(c *quotaCluster) {
			c.reloadNodes("shop", 12, 2*time.Second)
			c.reloadNodes("store", 12, 4*time.Second)
		}},
		{"redis-restarted-empty", func(c *quotaCluster) { c.runOutage(c.redis.Kill, c.redis.Start) }},
		{"redis-frozen", func(c *quotaCluster) {
			c.runOutage(func() { c.redis.Signal(syscall.SIGSTOP) }, func() { c.redis.Signal(syscall.SIGCONT) })
		}},
		{"redis-full", func(c *quotaCluster) { c.runOutage(func() { c.setMaxMemory("1") }, func() { c.setMaxMemory("0") }) }},
		{"override-10", func(c *quotaCluster) {
			c.nodes[0].MustCallAPI("PATCH", "/api/v1/upstreams/shop", `{"limit": 10}`)
			c.measureLowerLimit()
		}},
		{"reload-10-without-redis", func(c *quotaCluster) {
			c.redis.Kill()
			c.reloadNodes("shop", 10, 0)
			c.measureLowerLimit()
		}},
	} {
		b.Run(scenario.name, func(b *testing.B) {
			c := &quotaCluster{B: b, redis: redistest.Start(b)}
			c.service = concurrencytest.StartService(b, func(context.Context) { time.Sleep(2 * time.Second) })
			c.nodes = startMembers(b, c.redis, 3, c.formatConfig("shop", 12))
			concurrencytest.OfferLoad(b, 30, c.nodes[0].URL, c.nodes[1].URL, c.nodes[2].URL)
			time.Sleep(5 * time.Second)
			c.service.TakeConcurrency()
			scenario.run(c)
			peak, mean := c.service.TakeConcurrency()
			b.ReportMetric(float64(peak), "peak")
			b.ReportMetric(mean, "mean")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkClusterIdleTraffic counts all Redis traffic of idle nodes. Half of the
// upstreams have a fixed limit.
func BenchmarkClusterIdleTraffic(b *testing.B) {
	for _, size := range []struct{ nodes, upstreams int }{{10, 30}, {20, 30}, {20, 1}} {
		b.Run(fmt.Sprintf("nodes=%d,upstreams=%d", size.nodes, size.upstreams), func(b *testing.B) {
			redis, service := redistest.Start(b), concurrencytest.StartService(b, func(context.Context) {})
			var config strings.Builder
			for i := range size.upstreams {
				fmt.Fprintf(&config, "upstream.service%d = { servers = [%q], limit = %s }\n", i, service.URL, []string{"100", "'adaptive'"}[i%2])
			}
			startMembers(b, redis, size.nodes, config.String())
			time.Sleep(10 * time.Second) // Shares settle, and constant gauges leave the heartbeats.
			_, bytesBefore := readRedisUsage(b, redis)
			start := time.Now()
			time.Sleep(5 * time.Second)
			_, bytes := readRedisUsage(b, redis)
			b.ReportMetric((bytes-bytesBefore)/time.Since(start).Seconds()/1e6, "redis-MB/s")
			b.ReportMetric(0, "ns/op")
		})
	}
}
