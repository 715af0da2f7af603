package source

import (
	"context"
	"time"
)

// A serverValue is one server's contribution to a gauge. It is transformed separately, so
// that a server that restarts, joins or leaves does not look like a jump in a counter.
type serverValue struct {
	transform transform
	value     float64
	sampledAt time.Time // Zero before the first value.
}

// update applies the transform to sample, and reports whether that produced a new value.
func (s *serverValue) update(sample float64, now time.Time) bool {
	value, ok := s.transform.apply(sample, now)
	if ok {
		s.value, s.sampledAt = value, now
	}
	return ok
}

// appendFresh appends the value to values if it was sampled after since. A value outlasts
// a failed poll, because the server that fails its poll may be the busiest.
func (s *serverValue) appendFresh(values []float64, since time.Time) []float64 {
	if s.sampledAt.After(since) {
		return append(values, s.value)
	}
	return values
}

// getCombineInterval returns the minimum time between two aggregations: zero below 100
// servers. Aggregating after every server's sample would be quadratic in serverCount.
func getCombineInterval(serverCount int) time.Duration {
	return time.Duration(serverCount/100) * time.Millisecond
}

// combineOnWake calls combine after each signal on wakeCh, at most once per
// getCombineInterval, until ctx ends.
func combineOnWake(ctx context.Context, wakeCh <-chan struct{}, combine func() (serverCount int)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-wakeCh:
			time.Sleep(getCombineInterval(combine()))
		}
	}
}

// signalWake wakes combineOnWake without blocking. Pending signals are coalesced.
func signalWake(wakeCh chan<- struct{}) {
	select {
	case wakeCh <- struct{}{}:
	default:
	}
}
