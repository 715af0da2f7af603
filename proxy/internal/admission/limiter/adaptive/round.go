package adaptive

import "math"

const (
	// A round has minSamples responses, times the skew up to maxSampleFactor. It lasts at least
	// minRoundTime and minRoundScales time scales, and ends at precision or after maxRoundScales.
	maxSampleFactor                              = 3
	minRoundTime, minRoundScales, maxRoundScales = 0.02, 1.5, 4
	precision                                    = 0.07 // A relative standard error of the latency.
	minLogDifference                             = 0.15 // The smallest significant difference between the logarithms of two latencies.
)

// A round describes a group's requests since its limit took effect.
type round struct {
	counters
	work       float64 // The sum of the served requests' baselines.
	baseline   float64 // The mean over the members, like timeScale.
	timeScale  float64
	inFlight   float64
	isShedding bool
	isProbeDue bool
	idleTime   float64 // Since a request last waited.
}

// getLatencyRatio returns the latency over the baseline.
func (r round) getLatencyRatio() float64 { return r.latency / r.work }

// getLatencyError returns the standard error of the ratio, relative to it.
func (r round) getLatencyError() float64 { return r.getRelativeError(r.timeScale / r.baseline) }

// differsFrom reports whether the latency ratio differs significantly from expected.
func (r round) differsFrom(expected float64) bool {
	return math.Abs(math.Log(r.getLatencyRatio()/expected)) > max(minLogDifference, certainZScore*r.getLatencyError())
}

// isComplete reports whether the round can end. A latency ratio that differs from expected ends it early.
func (r round) isComplete(expected float64) bool {
	scale := max(r.timeScale, r.getTimeScale())
	return r.served >= minSamples*min(max(r.timeScale/r.baseline, 1), maxSampleFactor) &&
		r.time >= max(minRoundScales*scale, minRoundTime) &&
		(r.getLatencyError() < precision || r.differsFrom(expected) || r.time > maxRoundScales*scale)
}
