package source

import (
	"math"
	"time"
)

// A transform converts samples to their differences or their rate per second.
type transform struct {
	kind   string // "difference", "rate", or "" for neither.
	last   float64
	lastAt time.Time // Zero before the first sample.
}

// apply returns the transformed value, or false for a sample that only sets the baseline:
// the first, and the first after a counter reset. Assuming that a reset counter started
// from zero would give a huge rate when one of several summed series disappears.
func (t *transform) apply(value float64, at time.Time) (float64, bool) {
	if t.kind == "" {
		return value, true
	}
	if !at.After(t.lastAt) {
		return 0, false
	}
	last, since := t.last, t.lastAt
	t.last, t.lastAt = value, at
	switch {
	case since.IsZero():
		return 0, false
	case t.kind == "difference":
		return value - last, true
	}
	return (value - last) / at.Sub(since).Seconds(), value >= last
}

// A movingAverage is a time-weighted exponential moving average, so it is independent
// of the sample rate. After timeConstant it has covered 63% of a step change.
type movingAverage struct {
	timeConstant time.Duration // Zero disables smoothing.
	isStarted    bool
	mean         float64
	lastAt       time.Time
}

func (a *movingAverage) add(value float64, at time.Time) float64 {
	switch {
	case !a.isStarted || a.timeConstant == 0:
		a.isStarted, a.mean, a.lastAt = true, value, at
	case at.After(a.lastAt):
		weight := -math.Expm1(-float64(at.Sub(a.lastAt)) / float64(a.timeConstant))
		a.mean, a.lastAt = a.mean+weight*(value-a.mean), at
	}
	return a.mean
}
