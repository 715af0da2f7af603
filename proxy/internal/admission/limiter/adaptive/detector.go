package adaptive

import (
	"cmp"
	"math"
	"slices"
)

const (
	// surgeRatio is the demand, over the highest throughput so far, that counts as a surge.
	surgeRatio = 1.7
	// plateauRatio is the latency, over the baseline, below which a queue that
	// builds without a surge is indistinguishable from a service that is slowing down.
	plateauRatio = 4.5
	// recallRatio is the concurrency, over the last overload's capacity, at which
	// a surge is limited without waiting for its latency.
	recallRatio = 3.0
	// minLossRatio is the fraction of requests that must be lost to count as evidence.
	minLossRatio = 1.0 / 8
	// An endpoint is unresponsive after minSilence, silenceRatio baselines and silenceScales time scales.
	minSilence, silenceRatio, silenceScales = 1.0, 10, 2
	// The history has up to historySize snapshots, spaced by the longer of a fraction of
	// the baseline and a fraction of the time since the onset.
	historySize, snapshotsPerBaseline, snapshotsPerOnset = 48, 8, 16
	// windowFraction is the length of each of two compared windows, over the time since the onset.
	windowFraction = 0.4
)

// A detector looks for evidence of saturation on an endpoint that is unlimited.
type detector struct {
	history []counters // Snapshots of the endpoint's totals, oldest first.
	onset   float64    // When requests were last on time.
}

// evidence is the result of a detector. Its reason is empty unless it shows saturation.
type evidence struct {
	reason     Reason
	isSurge    bool    // Demand has risen, so the baseline still holds.
	hasOverdue bool    // Requests are late, which alone proves nothing.
	throughput float64 // Since about the onset.
}

func (d *detector) recordSnapshot(e *Endpoint) {
	now := e.total.time
	interval := max(e.Baseline/snapshotsPerBaseline, (now-d.onset)/snapshotsPerOnset)
	if count := len(d.history); count > 0 && now-d.history[count-1].time < interval {
		return
	}
	if len(d.history) == historySize {
		d.history = slices.Delete(d.history, 0, 1)
	}
	d.history = append(d.history, e.total)
}

// findSnapshot returns the last snapshot up to the given time, or the oldest.
func (d *detector) findSnapshot(time float64) counters {
	index := len(d.history) - 1
	for index > 0 && d.history[index].time > time {
		index--
	}
	return d.history[index]
}

// detect examines the endpoint's requests since the onset.
func (d *detector) detect(e *Endpoint) evidence {
	now := e.total.time
	d.recordSnapshot(e)
	// Responses to later requests offset some that are overdue, so overdue is a lower bound.
	due, overdue := d.findSnapshot(now-overdueRatio*e.Baseline), 0.0
	if due.time <= now-overdueRatio*e.Baseline { // Otherwise the history is too short.
		overdue = due.admitted - e.total.released
	}
	isSteady := e.learnBaseline()
	if isSteady || overdue <= 0 {
		d.onset = now
	}
	switch {
	case d.exceedsEarlierCapacity(e):
		return evidence{reason: ReasonKnownCapacity, isSurge: true, hasOverdue: true, throughput: e.Capacity}
	case overdue < 1:
		return evidence{}
	}
	dueCount := due.admitted - d.findSnapshot(d.onset-(overdueRatio+1)*e.Baseline).admitted
	return d.examineOverdue(e, overdue, dueCount)
}

func (d *detector) exceedsEarlierCapacity(e *Endpoint) bool {
	if e.Capacity == 0 || float64(e.InFlight) <= recallRatio*e.Capacity*e.Baseline+minSamples {
		return false
	}
	recent := e.total.since(d.findSnapshot(e.total.time - e.Baseline))
	return recent.admitted/max(recent.time, e.Baseline) > surgeRatio*e.Capacity
}

// examineOverdue compares the latest window since the onset with the window before it.
// dueCount counts the requests that are old enough to be overdue.
func (d *detector) examineOverdue(e *Endpoint, overdue, dueCount float64) evidence {
	now := e.total.time
	span := windowFraction * (now - d.onset + overdueRatio*e.Baseline)
	start, middle := d.findSnapshot(now-2*span), d.findSnapshot(now-span)
	previous, current, both := middle.since(start), e.total.since(middle), e.total.since(start)
	minDemand := (both.admitted - certainZScore*math.Sqrt(both.admitted)) / both.time
	found := evidence{
		hasOverdue: e.Baseline > 0, isSurge: minDemand > surgeRatio*cmp.Or(e.Throughput, current.served/current.time),
		throughput: min(both.served, both.latency/max(e.Baseline, epsilon)) / both.time, // Discounts cache hits.
	}
	// The less is known about the baseline, the clearer a plateau must be.
	ratio, minRatio, standardErrors := current.getMeanLatency()/e.Baseline, math.Inf(1), certainZScore
	switch {
	case found.isSurge && e.isTrusted():
		minRatio, standardErrors = overdueRatio, weakZScore
		if now-d.onset > e.TimeScale { // Cache hits hide a queue of misses from the mean, but not from Little's law.
			ratio = max(ratio, float64(e.InFlight)/(both.admitted/both.time*e.Baseline)/targetRatio)
		}
	case found.isSurge:
		minRatio, standardErrors = overdueRatio, likelyZScore
	case e.isTrusted():
		minRatio = plateauRatio
	}
	// Long-poll clients disconnect too, and some requests always fail. Losses show overload
	// only if they are the majority, or if the other requests are slow as well.
	isLosing := both.lost >= minSamples/2 && current.lost > minLossRatio*max(current.admitted, float64(e.InFlight)/2) &&
		(e.Baseline > 0 && (ratio > overdueRatio || current.lost > current.served) || e.total.lost > e.total.admitted/2)
	switch {
	case both.responded == 0 && (isLosing || overdue >= minSamples && e.isUnresponsive()):
		found.reason = ReasonNoResponse
	case isLosing:
		found.reason = ReasonClientsLost
	case e.Baseline == 0:
	case found.isSurge && overdue > dueCount/2+minSamples/2 && (current.responded == 0 || ratio > targetRatio):
		found.reason = ReasonSurge
	case ratio > minRatio && isPlateau(previous, current, standardErrors):
		found.reason = ReasonPlateau
	}
	return found
}

func (e *Endpoint) isUnresponsive() bool {
	return e.Baseline > 0 && e.total.time-e.lastResponseTime > max(minSilence, silenceRatio*e.Baseline, silenceScales*e.TimeScale)
}

// isPlateau reports whether concurrency and latency rose while throughput did not,
// by standardErrors. A service that is only slower never shows that for long.
func isPlateau(previous, current counters, standardErrors float64) bool {
	const backlogZScore = 2.5 // For the excess of admissions over releases.
	const minLatencyGrowth, maxLatencyGrowth = 1.1, 5
	admitted := previous.admitted + current.admitted
	concurrencyGrowth := math.Log(current.busyTime / current.time / (previous.busyTime / previous.time))
	throughputGrowth := math.Log(current.served / current.time / (previous.served / previous.time))
	latencyGrowth := current.getMeanLatency() / previous.getMeanLatency()
	return admitted-previous.released-current.released > backlogZScore*math.Sqrt(admitted) &&
		latencyGrowth > minLatencyGrowth && latencyGrowth < maxLatencyGrowth && math.Abs(throughputGrowth) < concurrencyGrowth/2 &&
		throughputGrowth+standardErrors*math.Sqrt(1/previous.served+1/current.served) < concurrencyGrowth
}
