package limiter

import (
	"time"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
)

// SampleInterval is the time between calls of Gauges.Sample.
const SampleInterval = 250 * time.Millisecond

// Gauges publishes a limiter's counts as gauges. It is not safe for concurrent use.
type Gauges struct {
	Limiter                               *Limiter
	Limit, InFlight, Waiting, RefusalRate *gauge.Gauge

	lastSampleTime   time.Time
	lastRefusalCount uint64
}

// Sample sets the gauges. RefusalRate keeps its value if the previous sample is too
// recent for a rate, as after a reload.
func (g *Gauges) Sample(now time.Time) {
	s := g.Limiter.getSummary()
	g.Limit.SetAt(float64(s.limit), now)
	g.InFlight.SetAt(float64(s.inFlight), now)
	g.Waiting.SetAt(float64(s.waiting), now)
	elapsed := now.Sub(g.lastSampleTime)
	if elapsed < SampleInterval/2 {
		return
	}
	var refusalCount uint64
	for _, count := range s.refusals {
		refusalCount += count
	}
	g.RefusalRate.SetAt(float64(refusalCount-g.lastRefusalCount)/elapsed.Seconds(), now)
	g.lastSampleTime, g.lastRefusalCount = now, refusalCount
}
