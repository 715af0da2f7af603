package routestats

import (
	"time"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
)

const (
	// SampleInterval is the interval at which Gauges.Sample must be called.
	SampleInterval = 100 * time.Millisecond
	// rateWindow and responseWindow are numbers of samples. Errors and latency use the
	// longer window, so that a single failure on a low-traffic route is not 100%.
	rateWindow     = int(time.Second / SampleInterval)
	responseWindow = int(5 * time.Second / SampleInterval)
	// responsesStaleAfter is how long errors and latency stay fresh without responses.
	responsesStaleAfter = 30 * time.Second
)

// Gauges are a route's built-in gauges, fed from its meter.
type Gauges struct {
	Meter                           *Meter
	Rate, Inflight, Errors, Latency *gauge.Gauge

	isStarted bool
	snapshots []snapshot // Oldest first; nil until the first request.
}

type snapshot struct {
	at                          time.Time
	requests, responses, errors uint64
	seconds                     float64
}

// Sample updates the gauges. One goroutine calls it, every SampleInterval.
//
// Errors and latency keep their values while no response arrives, because zero
// would open a gate on a service that hangs.
func (g *Gauges) Sample(now time.Time) {
	if !g.isStarted {
		g.isStarted = true
		g.Errors.SetStaleAfter(responsesStaleAfter)
		g.Latency.SetStaleAfter(responsesStaleAfter)
		g.Rate.SetAt(0, now)
		g.Inflight.SetAt(0, now)
	}
	if g.Meter.stripes.Load() == nil {
		return
	}
	if g.snapshots == nil {
		g.snapshots = []snapshot{{at: now.Add(-time.Second)}}
	}
	t := g.Meter.Totals()
	latest := snapshot{now, t.Requests, t.Responses, t.Errors, t.Seconds}

	from := g.snapshots[max(len(g.snapshots)-rateWindow, 0)]
	g.Rate.SetAt(float64(latest.requests-from.requests)/now.Sub(from.at).Seconds(), now)
	g.Inflight.SetAt(float64(t.Inflight), now)
	if latest.responses > g.snapshots[len(g.snapshots)-1].responses {
		oldest := g.snapshots[0]
		responses := float64(latest.responses - oldest.responses)
		g.Errors.SetAt(min(100*float64(latest.errors-oldest.errors)/responses, 100), now)
		g.Latency.SetAt(1000*(latest.seconds-oldest.seconds)/responses, now)
	}
	g.snapshots = append(g.snapshots[max(len(g.snapshots)+1-responseWindow, 0):], latest)
}
