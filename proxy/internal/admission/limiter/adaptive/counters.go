// Package adaptive detects which endpoints of a service are saturated, and finds the
// concurrency limit that keeps them useful. It has no locks, clocks or I/O: the
// caller records requests on each Endpoint and calls Regulator.Update. Times are
// in seconds. docs/overload.md has the state diagram.
package adaptive

import "math"

const (
	epsilon = 1e-9 // Prevents division by zero.
	// Significance thresholds, in standard errors.
	weakZScore, likelyZScore, certainZScore = 1.0, 2.0, 3.0
)

// counters are cumulative, so the difference of two snapshots describes a window.
type counters struct {
	time           float64
	admitted       float64
	released       float64 // Requests that left the service, however they ended.
	lost           float64 // Overdue requests that were abandoned or failed.
	responded      float64 // Responses that have started or ended.
	served         float64 // Successful responses; each is a latency sample.
	latency        float64 // The sum of the samples.
	latencySquares float64
	busyTime       float64 // The integral of concurrency over time.
}

func (c *counters) add(other counters, factor float64) {
	c.admitted += factor * other.admitted
	c.released += factor * other.released
	c.lost += factor * other.lost
	c.responded += factor * other.responded
	c.served += factor * other.served
	c.latency += factor * other.latency
	c.latencySquares += factor * other.latencySquares
	c.busyTime += factor * other.busyTime
}

// since returns the window from an earlier snapshot to c.
func (c counters) since(earlier counters) counters {
	c.add(earlier, -1)
	c.time = max(c.time-earlier.time, epsilon)
	return c
}

func (c counters) getMeanLatency() float64 { return c.latency / max(c.served, 1) }

// getTimeScale returns the mean latency weighted by latency. Unlike the mean, it
// is that of the slow requests when most are cache hits.
func (c counters) getTimeScale() float64 { return c.latencySquares / max(c.latency, epsilon) }

// getLittleLatency returns the sum of latencies by Little's law, which includes the
// slow requests that are still in flight. It is discounted where latencies are
// uniform, since responses then arrive in batches.
func (c counters) getLittleLatency() float64 {
	const uniformDiscount = 0.7
	return c.busyTime * min(uniformDiscount*c.getTimeScale()/max(c.getMeanLatency(), epsilon), 1)
}

// getRelativeError returns the standard error of the mean latency over that mean. It assumes
// at least minSkew (see Endpoint.getSkew), or a few similar samples would appear precise.
func (c counters) getRelativeError(minSkew float64) float64 {
	count := max(c.served, 1)
	return math.Sqrt((max(c.getTimeScale()/max(c.getMeanLatency(), epsilon), minSkew, 1) - 1 + 1/count) / count)
}
