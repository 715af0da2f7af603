package source

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
)

// A Watchdog records one event when a gauge goes stale, and one when it is
// fresh again. A new source has a grace period for its first sample.
type Watchdog struct {
	gauge  *gauge.Gauge
	events event.Recorder

	mu              sync.Mutex // Acquired after the gauge's lock.
	graceTimer      *time.Timer
	isInGracePeriod bool
	isReportedStale bool // The latest event was gauge.stale.
}

// NewWatchdog returns a watchdog for g. Call StartGracePeriod, and then Run.
func NewWatchdog(g *gauge.Gauge, events event.Recorder) *Watchdog {
	return &Watchdog{gauge: g, events: events}
}

// StartGracePeriod suppresses the stale event until the gauge is fresh or grace has passed.
func (w *Watchdog) StartGracePeriod(grace time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.isInGracePeriod = true
	if w.graceTimer != nil {
		w.graceTimer.Stop()
	}
	w.graceTimer = time.AfterFunc(grace, func() {
		// Watch, unlike Read, holds the gauge's lock during observe, so no sample can intervene.
		w.gauge.Watch(func(r gauge.Reading) { w.observe(r, true) })()
	})
}

// Run watches the gauge until ctx ends.
func (w *Watchdog) Run(ctx context.Context) {
	defer w.gauge.Watch(func(r gauge.Reading) { w.observe(r, false) })()
	<-ctx.Done()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.graceTimer.Stop()
}

func (w *Watchdog) observe(r gauge.Reading, isGraceOver bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.isInGracePeriod = w.isInGracePeriod && r.Stale && !isGraceOver
	if w.isInGracePeriod || r.Stale == w.isReportedStale {
		return
	}
	w.isReportedStale = r.Stale
	if !r.Stale {
		w.events.Record(event.Event{
			Kind: event.GaugeFresh, Subject: r.Name, Message: "Gauge " + r.Name + " is fresh again.",
			Details: map[string]any{"value": r.Value},
		})
		return
	}
	cause := cmp.Or(r.Error, "no sample within stale_after")
	w.events.Record(event.Event{
		Kind: event.GaugeStale, Subject: r.Name, Message: "Gauge " + r.Name + " is stale: " + cause + ".",
		Details: map[string]any{"error": cause},
	})
}
