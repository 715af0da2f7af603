package native

import (
	"testing"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
)

// BenchmarkDecide measures a complete decision of a Go guest: pool, frame, metered call and statistics.
func BenchmarkDecide(b *testing.B) {
	for name, backlog := range map[string]float64{"admit": 30, "shed": 60} {
		h := installBackpressure(b, "high = 50, low = 25")
		h.gauge.Set(backlog)
		b.Run(name, func(b *testing.B) {
			ex := exchange.New()
			b.ReportAllocs()
			for b.Loop() {
				h.Decide(ex)
			}
		})
		b.Run(name+" in parallel", func(b *testing.B) {
			b.RunParallel(func(pb *testing.PB) {
				for ex := exchange.New(); pb.Next(); {
					h.Decide(ex)
				}
			})
		})
	}
}
