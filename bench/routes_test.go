package bench

import (
	"testing"
	"time"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
)

// BenchmarkManyRoutes times a node with 10,000 routes from its start until it is
// ready, and through a reload.
func BenchmarkManyRoutes(b *testing.B) {
	n := nodetest.Start(b, formatTidegateConfig(proxySetup{origin: testkit.ReserveAddress(b), routeCount: 10_000}))
	n.Kill()
	startTime := time.Now()
	n.Start()
	b.ReportMetric(time.Since(startTime).Seconds()*1000, "start-ms")
	startTime = time.Now()
	n.MustCallAPI("POST", "/api/v1/reload", "")
	b.ReportMetric(time.Since(startTime).Seconds()*1000, "reload-ms")
	b.ReportMetric(getResidentMiB(b, n.PID()), "MiB")
}
