// Package source produces the samples of gauges. Each kind of source has its own file,
// and all of them write through a Feed, which applies the transform and the smoothing.
package source

import (
	"errors"
	"sync"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
)

// A Feed is the writing end of a gauge. It is safe for concurrent use.
type Feed struct {
	gauge *gauge.Gauge

	mu        sync.Mutex
	transform transform
	average   movingAverage
}

// NewFeed returns a feed that applies t to samples and writes the results to g.
func NewFeed(g *gauge.Gauge, t config.Transforms) *Feed {
	return &Feed{gauge: g, transform: transform{kind: t.Transform}, average: movingAverage{timeConstant: t.Smooth}}
}

// Set records a sample taken now.
func (f *Feed) Set(value float64) { f.SetAt(value, time.Now()) }

// SetAt records a sample whose age counts from sampled.
func (f *Feed) SetAt(value float64, sampled time.Time) {
	if !gauge.IsFinite(value) {
		f.Fail(gauge.ErrNotFinite)
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.resetIfStale()
	if value, ok := f.transform.apply(value, sampled); ok {
		f.gauge.SetAt(f.average.add(value, sampled), sampled)
	}
}

// setCombined records an aggregate of values that are already transformed.
func (f *Feed) setCombined(value float64, now time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.resetIfStale()
	f.gauge.SetAt(f.average.add(value, now), now)
}

// resetIfStale discards the transform's baseline and the average after a gap in the samples. The caller holds f.mu.
func (f *Feed) resetIfStale() {
	if _, fresh := f.gauge.Value(); !fresh && f.average.isStarted {
		f.transform.lastAt = time.Time{}
		f.average.isStarted = false
	}
}

// getTimeUntilNextRead returns the time until interval has passed since the transform's baseline; zero without a transform.
func (f *Feed) getTimeUntilNextRead(interval time.Duration) time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	return max(time.Until(f.transform.lastAt.Add(interval)), 0)
}

// Put records the result of a read made now.
func (f *Feed) Put(s Sample) {
	if s.Err == nil {
		f.SetNote(s.Note)
		f.Set(s.Value)
		return
	}
	f.Fail(s.Err)
	if errors.Is(s.Err, ErrStaleInput) {
		f.gauge.Expire()
	}
}

// Fail records why a read failed. The last value holds until it is stale.
func (f *Feed) Fail(err error) { f.gauge.Fail(err) }

// SetNote sets the gauge's warning; "" clears it.
func (f *Feed) SetNote(note string) { f.gauge.SetNote(note) }
