package adaptive

import (
	"cmp"
	"math"
)

const (
	seedCount     = 4    // The number of an endpoint's first requests that give its first baseline.
	minSamples    = 6    // The minimum number of responses for a decision.
	overdueRatio  = 2.0  // The age, over the baseline, at which a request is overdue.
	minLossAge    = 0.05 // Keeps fast failures, such as refused connections, from counting as losses.
	minBaseline   = 1e-6
	overdueWeight = 0.25 // The weight of one response in Endpoint.overdueFraction.

	// A measurement window has at least this many responses, and lasts this many time scales.
	minWindowSamples, minWindowScales = 2 * minSamples, 2
	// A window is steady only if concurrency grew by at most maxGrowthRatio of its admissions
	// (unless latency is normal), and its losses are at most maxSteadyLossRatio of its responses.
	maxGrowthRatio, maxSteadyLossRatio = 0.1, 0.25
	// The baseline averages over the larger of baselineWindows windows and baselineSamples responses.
	baselineWindows, baselineSamples = 4, 150
	// Throughput has a half-life of the longer of minHalfLife and halfLifeBaselines baselines.
	minHalfLife, halfLifeBaselines = 600, 100
	// steadyRate averages over steadyRateWindows windows.
	steadyRateWindows = 3
)

// A Profile is what has been measured of an endpoint. It persists across restarts.
type Profile struct {
	Baseline   float64 `json:"baseline"`   // The mean latency without a queue; zero if unknown.
	TimeScale  float64 `json:"time_scale"` // The same, weighted by latency.
	Throughput float64 `json:"throughput"` // The peak responses per second without a queue.
	// Capacity is the requests per second that saturated the endpoint's bottleneck
	// in the last overload; zero if there has been none.
	Capacity float64 `json:"capacity,omitempty"`
}

// An Endpoint measures one class of requests. The zero value is ready to use.
type Endpoint struct {
	Profile
	InFlight int
	// Waiting, IsShedding and Priority describe the caller's wait queue. A lower
	// Priority is more important.
	Waiting    int
	IsShedding bool
	Priority   int
	Group      *Group  // Nil while the endpoint is unlimited.
	Reason     Reason  // For the last change of its limit.
	Latency    float64 // The mean of the last window.
	// NewestResponded is the latest admission time of a request whose response has started.
	NewestResponded float64

	upstream                   *Endpoint // Also records the requests; see Regulator.
	total                      counters
	arrivals                   float64 // Since the last update.
	recentArrivals, recentTime float64 // Decaying sums, whose ratio is the arrival rate.
	lastUpdate                 float64
	lastResponseTime           float64 // The last response, or the first admission after an idle time.
	isExempt                   bool    // It is in a group, but exempt from the limit.
	overdueFraction            float64 // The moving average of the fraction of responses that were overdue.
	detector                   detector
	evidence                   evidence // Of the last update.

	steadyRate     float64  // The recent throughput without a queue.
	baselineWeight float64  // The number of samples in Baseline.
	seedEnd        float64  // When the last seed request was admitted.
	seed           counters // The seed requests that have been served.
	windowStart    counters
	roundStart     counters
}

// RecordArrival counts a request, before it waits or is admitted.
func (e *Endpoint) RecordArrival() { e.arrivals++ }

// RecordAdmission counts a request that is sent to the service.
func (e *Endpoint) RecordAdmission(now float64) {
	if e.InFlight == 0 {
		e.lastResponseTime = now
		e.seed.admitted = e.seed.served // Seed requests that failed are replaced.
	}
	e.changeInFlight(now, 1)
	if e.upstream != nil {
		e.upstream.RecordAdmission(now)
	}
	e.total.admitted++
	if e.seed.admitted < seedCount {
		e.seed.admitted++
		e.seedEnd = now
	}
}

// RecordRelease counts a request that no longer occupies the service.
func (e *Endpoint) RecordRelease(now float64) {
	e.changeInFlight(now, -1)
	e.total.released++
	if e.upstream != nil {
		e.upstream.RecordRelease(now)
	}
}

// RecordProgress records the first data of a streamed response.
func (e *Endpoint) RecordProgress(now, admittedAt float64) {
	e.lastResponseTime = now
	e.NewestResponded = max(e.NewestResponded, admittedAt)
	e.total.responded++
}

// RecordResponse records a successful response to a request admitted at admittedAt.
func (e *Endpoint) RecordResponse(now, admittedAt float64) {
	if e.upstream != nil {
		e.upstream.RecordResponse(now, admittedAt)
	}
	e.RecordProgress(now, admittedAt)
	e.overdueFraction *= 1 - overdueWeight
	if e.isOverdue(now - admittedAt) {
		e.overdueFraction += overdueWeight
	}
	if e.Group != nil { // Excludes the time spent in a backlog that has since drained.
		admittedAt = max(admittedAt, e.Group.drainedAt)
	}
	latency := now - admittedAt
	sample := counters{served: 1, latency: latency, latencySquares: latency * latency}
	e.total.add(sample, 1)
	if e.Baseline == 0 && admittedAt <= e.seedEnd {
		e.seed.add(sample, 1)
		if e.seed.served == seedCount {
			e.blendBaseline(e.seed, 0)
		}
	}
}

// RecordLoss records an abandoned or failed request. Only an overdue one is evidence of overload.
func (e *Endpoint) RecordLoss(now, admittedAt float64) {
	if e.upstream != nil {
		e.upstream.RecordLoss(now, admittedAt)
	}
	if age := now - admittedAt; age > minLossAge && e.isOverdue(age) {
		e.total.lost++
	}
}

func (e *Endpoint) isOverdue(age float64) bool { return age > e.Baseline+e.TimeScale }

func (e *Endpoint) changeInFlight(now float64, change int) {
	e.total.busyTime += float64(e.InFlight) * (now - e.total.time)
	e.total.time = now
	e.InFlight += change
	if e.Group != nil && change != 0 && !e.isExempt {
		e.Group.InFlight += change
		e.Group.lastActivity = now
		e.Group.isTrialDue = false
	}
}

// advance updates the counters and the arrival rate, which averages over at least
// minRateWindow, rateWindowBaselines baselines and minWindowSamples arrivals.
func (e *Endpoint) advance(now float64) {
	const minRateWindow, rateWindowBaselines = 0.1, 2
	e.changeInFlight(now, 0)
	elapsed := now - e.lastUpdate
	e.lastUpdate = now
	decay := math.Exp(-min(elapsed/max(minRateWindow, rateWindowBaselines*e.Baseline), e.arrivals/minWindowSamples))
	e.recentArrivals = (e.recentArrivals + e.arrivals) * decay
	e.recentTime = (e.recentTime + elapsed) * decay
	e.arrivals = 0
}

// getDemand returns the concurrency that the recent arrivals need without a queue.
func (e *Endpoint) getDemand() float64 {
	const minRecentTime = 1e-3
	return e.Baseline * e.recentArrivals / max(e.recentTime, minRecentTime)
}

// getSkew returns one plus the squared coefficient of variation of the latency.
func (e *Endpoint) getSkew() float64 { return max(e.TimeScale/max(e.Baseline, minBaseline), 1) }

// isTrusted reports whether the baseline was restored, or has more samples than the seed requests.
func (e *Endpoint) isTrusted() bool {
	return e.baselineWeight > seedCount || e.baselineWeight == 0 && e.Baseline > 0
}

// LearnLatency replaces Regulator.Update for an endpoint under a fixed limit.
func (e *Endpoint) LearnLatency(now float64) {
	e.advance(now)
	e.learnBaseline()
}

// learnBaseline updates the profile from a window in which no queue was building, and reports
// whether such a window had normal latency. Concurrency may change by chance at normal
// latency: a stricter test would favour the windows without slow requests.
func (e *Endpoint) learnBaseline() (isSteady bool) {
	w := e.total.since(e.windowStart)
	if w.served < minWindowSamples || w.time < minWindowScales*max(w.getTimeScale(), e.TimeScale) {
		return false
	}
	previousLatency := e.Latency
	e.windowStart = e.total
	e.Latency = w.getMeanLatency()
	growth, isNormal := w.admitted-w.released, e.Latency < overdueRatio*e.Baseline
	growthError := math.Sqrt(2 * w.busyTime / w.time) // Of the difference of two Poisson counts.
	if math.Abs(growth) > likelyZScore*growthError || math.Abs(growth) > maxGrowthRatio*w.admitted && !isNormal ||
		w.lost > maxSteadyLossRatio*w.served {
		return false
	}
	// The baseline must not follow a queue that builds slowly, nor miss slow requests that are still in flight.
	isQueueGrowing := e.isTrusted() && e.Latency > targetRatio*e.Baseline && (growth > 0 || e.Latency > previousLatency)
	if !isQueueGrowing && w.busyTime < 2*w.latency {
		w.latency = max(w.latency, w.getLittleLatency())
		e.blendBaseline(w, max(baselineWindows*w.served, baselineSamples))
	}
	if rate := w.served / w.time; isNormal || e.Throughput == 0 {
		e.steadyRate = ((steadyRateWindows-1)*cmp.Or(e.steadyRate, rate) + rate) / steadyRateWindows
		e.Throughput = max(e.Throughput*math.Exp2(-w.time/max(minHalfLife, halfLifeBaselines*e.Baseline)), e.steadyRate)
	}
	return isNormal
}

// blendBaseline averages a window's latency with the baseline, which counts as
// maxWeight samples at most.
func (e *Endpoint) blendBaseline(w counters, maxWeight float64) {
	e.baselineWeight = min(e.baselineWeight, maxWeight) + w.served
	e.Baseline += (max(w.getMeanLatency(), minBaseline) - e.Baseline) * w.served / e.baselineWeight
	e.TimeScale += (w.getTimeScale() - e.TimeScale) * w.served / e.baselineWeight
}
