package adaptive

import (
	"cmp"
	"math"
	"slices"
)

const (
	// A member is exempt from the limit if its demand is below exemptShare of an even
	// share of capacity, and below the highest demand divided by exemptDemandDivisor.
	exemptShare, exemptDemandDivisor = 0.7, 5
	// Probes are at least probeInterval nominal rounds apart. A nominal round lasts
	// nominalRoundScales time scales, and at least minNominalRound.
	probeInterval, nominalRoundScales, minNominalRound = 40, 3, 0.03
	// A trial request is due after an inactivity of trialScales time scales. The delay backs
	// off to trialBackoff of the round's age, from minTrialDelay up to maxTrialBackoff.
	trialScales, trialBackoff, minTrialDelay, maxTrialBackoff = 2, 0.25, 0.01, 30
	// A probe's latency is averaged with the baseline, which counts as this many samples.
	changedBaselineWeight, confirmedBaselineWeight = minSamples / 2, 5 * minSamples

	maxOverdueFraction = 0.5 // Below it, a member is unlikely to be the cause of a backlog.
	maxLittleFactor    = 1.5 // Bounds the correction of a round's latency by Little's law.
	minorLimitChange   = 0.1 // A smaller relative change of limit needs no settling time.
)

// A Group is a set of endpoints that share a bottleneck, and so one limit.
type Group struct {
	Controller
	Members  []*Endpoint
	InFlight int

	changedAt    float64 // When the last round ended.
	drainedAt    float64 // When the backlog was last gone.
	isSettled    bool    // The current limit is in effect, and the round is being measured.
	lastWait     float64
	lastActivity float64 // The last admission or release.
	lastProbe    float64 // By the wall clock.
	isTrialDue   bool    // One request may exceed the limit, to test whether the service responds.
	isDrained    bool    // Concurrency has been within the current limit.
}

// CanAdmit reports whether a request to the endpoint may be sent now.
func (e *Endpoint) CanAdmit() bool {
	g := e.Group
	return g == nil || g.InFlight < g.GetPermits() || g.isTrialDue || e.canBypassLimit()
}

// GetSaturation returns the group's requests in flight plus waitingCount, divided by
// its limit. It returns 0 if no limit applies to the endpoint.
func (e *Endpoint) GetSaturation(waitingCount int) float64 {
	if e.Group == nil || e.canBypassLimit() {
		return 0
	}
	return float64(e.Group.InFlight+waitingCount) / float64(max(e.Group.GetPermits(), 1))
}

// canBypassLimit reports whether the endpoint, which has a group, may exceed that group's limit.
func (e *Endpoint) canBypassLimit() bool {
	g := e.Group
	if g.State == Limiting || g.State == Probing {
		return e.isExempt
	}
	// While a backlog drains, the members that are unlikely to be its cause keep their normal concurrency.
	return len(g.Members) > 1 && (e.isExempt || e.overdueFraction < maxOverdueFraction) &&
		float64(e.InFlight) < overdueRatio*e.Throughput*e.Baseline+1
}

// updateExemptions lets the members with low demand bypass the limit, unless requests
// of a higher priority are waiting. The other members share the remaining capacity.
func (g *Group) updateExemptions() {
	capacity, waitingPriority := g.capacity, math.MaxInt
	for _, e := range g.Members {
		if e.isExempt {
			capacity += e.getDemand()
		} else if e.Waiting > 0 {
			waitingPriority = min(waitingPriority, e.Priority)
		}
	}
	busiest := slices.MaxFunc(g.Members, func(a, b *Endpoint) int { return cmp.Compare(a.getDemand(), b.getDemand()) })
	g.InFlight = 0
	for _, e := range g.Members {
		share, demand := min(exemptShare*capacity/float64(len(g.Members)), busiest.getDemand()/exemptDemandDivisor), e.getDemand()
		if e.isExempt {
			share /= exemptShare // Hysteresis.
			g.capacity += demand
		}
		e.isExempt = e.Baseline > 0 && demand < share && e.Priority <= waitingPriority
		if e.isExempt {
			g.capacity = max(g.capacity-demand, g.capacity/2)
		} else {
			g.InFlight += e.InFlight
		}
	}
}

// removeMember makes e unlimited, and discards what it measured under the limit as evidence.
func (g *Group) removeMember(e *Endpoint) {
	g.Members = slices.DeleteFunc(g.Members, func(m *Endpoint) bool { return m == e })
	e.Group = nil
	e.isExempt = false
	e.windowStart = e.total
	e.lastResponseTime = e.total.time
	e.detector = detector{history: e.detector.history[:0], onset: e.total.time}
}

func (g *Group) removeAllMembers() {
	for len(g.Members) > 0 {
		g.removeMember(g.Members[0])
	}
}

// getRound returns the endpoint's part of the round. Its latency is raised
// towards that of Little's law, within bounds, since requests may be stuck.
func (e *Endpoint) getRound() counters {
	w := e.total.since(e.roundStart)
	w.latency = max(w.latency, min(w.getLittleLatency(), max(maxLittleFactor*w.latency, targetRatio*w.served*e.Baseline)))
	return w
}

func (g *Group) measureRound(now float64) (r round) {
	var demand float64
	for _, e := range g.Members {
		if e.isExempt {
			continue
		}
		w := e.getRound()
		r.add(w, 1)
		r.time = max(r.time, w.time)
		r.work += w.served * cmp.Or(e.Baseline, w.getMeanLatency())
		weight := e.getDemand() + epsilon
		r.baseline += weight * e.Baseline
		r.timeScale += weight * e.TimeScale
		demand += weight
		r.isShedding = r.isShedding || e.IsShedding
		if e.Waiting > 0 {
			g.lastWait = now
		}
	}
	r.baseline = max(r.baseline/demand, minBaseline)
	r.timeScale /= demand
	r.inFlight = float64(g.InFlight)
	r.idleTime = now - g.lastWait
	return r
}

// update advances the group. Nodes probe at the same multiples of a power of two of the wall
// clock, even without Redis; otherwise each would include the others' queue in its baseline.
func (g *Group) update(now, wallTime float64) {
	g.updateExemptions()
	r := g.measureRound(now)
	g.isTrialDue = now-g.lastActivity > max(trialScales*r.timeScale, min(trialBackoff*(now-g.changedAt), maxTrialBackoff), minTrialDelay)
	if !g.isSettled { // Requests that were admitted under another limit are not sampled.
		if g.InFlight > g.GetPermits() && g.State == Probing && !g.isDrained {
			g.drainedAt = now
		} else {
			g.isDrained = true
		}
		g.isSettled = now-max(g.changedAt, g.drainedAt) > max(r.baseline, r.timeScale/2)
		g.startRound()
		return
	}
	period := math.Exp2(math.Ceil(math.Log2(probeInterval * max(nominalRoundScales*r.timeScale, minNominalRound))))
	r.isProbeDue = math.Floor(wallTime/period) > math.Floor(g.lastProbe/period)
	previous, previousLimit := g.State, g.Limit
	next, hasEnded := g.step(r)
	g.Controller = next
	if !hasEnded {
		return
	}
	for _, e := range slices.Backward(g.Members) {
		g.learnFromRound(e, r, previous)
	}
	if previous == Draining {
		g.drainedAt = now
	}
	if previous == Probing || !r.isShedding {
		g.lastProbe = wallTime
	}
	g.changedAt = now
	g.isDrained = false
	g.isSettled = g.State == Stalled || g.State == Draining || previous == Limiting && math.Abs(g.Limit/previousLimit-1) < minorLimitChange
	g.startRound()
}

func (g *Group) startRound() {
	for _, e := range g.Members {
		e.roundStart = e.total
	}
}

// learnFromRound updates a member after a round that ran in the given state.
func (g *Group) learnFromRound(e *Endpoint, r round, state State) {
	w := e.getRound()
	e.Reason = g.Reason
	e.Latency = w.getMeanLatency()
	switch {
	case w.served == 0:
	case !e.isExempt && g.Reason == ReasonBaselineChanged || e.Baseline == 0 && state != Stalled:
		e.blendBaseline(w, changedBaselineWeight)
	case !e.isExempt && g.Reason == ReasonMeasured && state == Probing:
		e.blendBaseline(w, max(w.served, confirmedBaselineWeight))
	}
	switch {
	case g.Reason == ReasonOutdated:
		e.Capacity = 0
	case g.Reason == ReasonTargetLatency && r.isShedding && !e.isExempt:
		e.Capacity = g.capacity / max(e.Baseline, minBaseline)
	}
	if g.State == Unlimited || (g.Reason == ReasonTargetLatency || g.Reason == ReasonDrained) && g.isOutsideBottleneck(e, w, r) {
		g.Limit = max(g.Limit-w.busyTime/w.time, 1)
		g.capacity = max(g.capacity-w.busyTime/w.time, 0)
		g.removeMember(e)
	}
}

// isOutsideBottleneck reports whether e is delayed much less than the other members. A
// shared queue adds the same time to each request, and a shared CPU the same factor.
func (g *Group) isOutsideBottleneck(e *Endpoint, w counters, r round) bool {
	const minDelayRatio = 0.05 // Of the baseline; a smaller delay is not measurable.
	const delayDivisor, slowdownDivisor = 3, 2
	delay := w.getMeanLatency()*(1+likelyZScore*w.getRelativeError(e.getSkew())) - e.Baseline
	othersDelay := (r.latency - r.work - w.latency + w.served*e.Baseline) / max(r.served-w.served, 1)
	return !e.isExempt && w.served >= minSamples && r.served-w.served >= minSamples &&
		max(delay, minDelayRatio*e.Baseline) < othersDelay/delayDivisor && delay/e.Baseline < (r.getLatencyRatio()-1)/slowdownDivisor
}
