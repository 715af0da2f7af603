package adaptive

import "math"

const (
	// targetRatio is the latency, over the baseline, that keeps every worker busy with a short queue.
	targetRatio = 1.3
	// lenientRatio replaces targetRatio until requests are shed. A limit that is
	// too high only queues a burst in the service; one that is too low loses it.
	lenientRatio = 1.8
	// probeRatio is the fraction of capacity at which the baseline is measured.
	probeRatio = 0.8
	// declineRatio is the fraction of its peak below which capacity triggers a probe: only
	// a new baseline distinguishes lost capacity from a service that has become slower.
	declineRatio = 0.65
	// minUtilization is the fraction of the limit that must be in use for a round to count.
	minUtilization = 0.85
	// Without a queue the limit grows by a factor that is squared in each round.
	minGrowth, maxGrowth = 1.2, 2.0
	// A limit is removed when no request has waited for minIdleTime, and idleRatio time scales.
	minIdleTime, idleRatio = 5.0, 20

	minGain           = 0.3 // The minimum weight of a noisy round in the capacity estimate.
	maxErrorMargin    = 0.3 // The maximum fraction added to a limit for the error in capacity.
	outdatedRatio     = 1.2 // The measured capacity, over a stored one, that invalidates the latter.
	minDrainBaselines = 2   // The minimum duration of a capacity measurement, in baselines.
	minTransferLimit  = 0.5 // Keeps Limit positive, since Transfer divides by it.
)

// A State is a phase of a Controller.
type State string

// The states.
const (
	Unlimited State = "unlimited"
	Stalled   State = "stalled"  // No response arrives, so only trial requests are sent.
	Draining  State = "draining" // The service is working off its backlog.
	Probing   State = "probing"  // The limit is below capacity, to measure the baseline.
	Limiting  State = "limiting" // The limit keeps latency at its target.
)

// A Reason explains a change of limit.
type Reason string

// The reasons.
const (
	ReasonSurge           Reason = "demand surged and requests became overdue"
	ReasonPlateau         Reason = "latency and concurrency rose while throughput did not"
	ReasonClientsLost     Reason = "requests time out or are abandoned"
	ReasonNoResponse      Reason = "no response arrives"
	ReasonKnownCapacity   Reason = "demand is above the capacity found in an earlier overload"
	ReasonOutdated        Reason = "the capacity found in an earlier overload is out of date"
	ReasonResumed         Reason = "responses resumed"
	ReasonDrained         Reason = "the backlog has drained"
	ReasonNoQueue         Reason = "latency is at the baseline"
	ReasonTargetLatency   Reason = "latency is steered to its target"
	ReasonProbeDue        Reason = "the baseline is being checked"
	ReasonDeclined        Reason = "capacity seems to have fallen, so the baseline is being checked"
	ReasonBaselineChanged Reason = "the baseline has changed"
	ReasonMeasured        Reason = "the baseline has been measured"
	ReasonIdle            Reason = "no request has had to wait"
)

// A Controller is the state machine that sets one limit.
type Controller struct {
	State  State
	Limit  float64
	Reason Reason

	capacity     float64 // The concurrency that just saturates the service.
	peakCapacity float64 // The highest capacity since the last probe.
	isSurge      bool    // Demand has surged, so capacity is at least the earlier concurrency.
	isTrusted    bool    // The baseline was measured without a queue, and should still hold.
	growthFactor float64 // The factor of the last round's increase; zero after any other round.
}

// GetPermits returns Limit rounded to an integer of at least 1.
func (c *Controller) GetPermits() int { return max(int(c.Limit+0.5), 1) }

// Transfer adds permits, which may be negative, to Limit, and scales capacity with it.
func (c *Controller) Transfer(permits float64) {
	factor := max(c.Limit+permits, minTransferLimit) / c.Limit
	c.Limit *= factor
	c.capacity *= factor
}

func (c Controller) transitionTo(state State, limit float64, reason Reason) Controller {
	c.State, c.Limit, c.Reason = state, max(limit, 1), reason
	return c
}

// step returns the controller after a round, and whether that round has ended.
func (c Controller) step(r round) (next Controller, hasEnded bool) {
	switch {
	case r.idleTime > max(minIdleTime, idleRatio*r.timeScale) && (r.inFlight <= c.Limit || c.State == Limiting):
		return c.transitionTo(Unlimited, 0, ReasonIdle), true
	case c.State == Stalled && r.responded == 0:
		return c, false
	case c.State == Stalled && (r.lost == 0 || r.inFlight <= c.capacity+1):
		return c.transitionTo(Unlimited, 0, ReasonResumed), true
	case c.State == Stalled:
		return c.transitionTo(Draining, c.capacity, ReasonResumed), true
	case r.lost >= minSamples && r.responded == 0 && (c.State == Draining || c.Limit <= 1):
		return c.transitionTo(Stalled, 1, ReasonNoResponse), true
	case c.State == Draining:
		return c.stepDraining(r)
	case r.lost >= max(minSamples, r.served/2) && r.time > r.timeScale:
		return c.transitionTo(Probing, c.Limit/2, ReasonClientsLost), true
	case c.State == Probing:
		return c.stepProbing(r)
	case r.isShedding && (r.isProbeDue || !c.isTrusted):
		return c.transitionTo(Probing, probeRatio*c.capacity, ReasonProbeDue), true
	}
	return c.adjustLimit(r)
}

// getLimit returns the limit that keeps latency at its target. It adds the error
// in capacity as a margin, since a slightly high limit costs a worker pool no throughput.
func (c Controller) getLimit(r round) float64 {
	if r.isShedding {
		return targetRatio * c.capacity * (1 + min(r.getLatencyError(), maxErrorMargin))
	}
	return lenientRatio*c.capacity + 1
}

// stepDraining measures capacity while the backlog keeps the service saturated.
func (c Controller) stepDraining(r round) (Controller, bool) {
	measured := r.work / max(r.time, r.baseline)
	switch isFromProfile := c.Reason == ReasonKnownCapacity; {
	case isFromProfile && r.served >= minSamples && measured > (outdatedRatio+likelyZScore/math.Sqrt(r.served))*c.capacity:
		return c.transitionTo(Unlimited, 0, ReasonOutdated), true
	case isFromProfile && r.time < minDrainBaselines*r.baseline:
		return c, false
	case !isFromProfile && r.served >= minWindowSamples && r.time > minDrainBaselines*r.baseline && (measured > c.capacity || !c.isSurge):
		c.capacity = measured
	}
	state, limit := Limiting, lenientRatio*c.capacity+1
	if r.isShedding && !c.isTrusted {
		state, limit = Probing, probeRatio*c.capacity
	}
	c.Limit = max(limit, 1)
	if r.inFlight > math.Round(c.Limit) {
		return c, false
	}
	c.growthFactor = math.Sqrt2 // Without a queue at this limit, capacity is far higher.
	return c.transitionTo(state, c.Limit, ReasonDrained), true
}

// stepProbing measures the latency without a queue, which becomes the baseline.
func (c Controller) stepProbing(r round) (Controller, bool) {
	if !r.isComplete(1) {
		return c, false
	}
	ratio, wasTrusted := r.getLatencyRatio(), c.isTrusted
	c.isTrusted = true
	c.growthFactor = 0
	c.peakCapacity = c.capacity * min(ratio, 1)
	switch {
	case !wasTrusted && ratio > overdueRatio: // Other nodes may still be draining.
		return c.transitionTo(Probing, c.Limit, ReasonProbeDue), true
	case r.differsFrom(1):
		c.capacity *= ratio // The same throughput at the new baseline.
		return c.transitionTo(Limiting, c.getLimit(r), ReasonBaselineChanged), true
	}
	return c.transitionTo(Limiting, c.getLimit(r), ReasonMeasured), true
}

// adjustLimit updates the capacity estimate, and moves the limit towards the target latency.
func (c Controller) adjustLimit(r round) (Controller, bool) {
	expected := max(c.Limit/c.capacity, targetRatio)
	if !r.isComplete(expected) {
		return c, false
	}
	ratio, concurrency, growth := r.getLatencyRatio(), r.busyTime/r.time, c.growthFactor
	if concurrency < minUtilization*math.Round(c.Limit) {
		return c, true
	}
	gain := 1.0
	if !r.differsFrom(expected) {
		gain = min(max(precision/r.getLatencyError(), minGain), 1)
	}
	c.capacity += gain * (concurrency/max(ratio, 1) - c.capacity)
	c.peakCapacity = max(c.peakCapacity, c.capacity)
	c.growthFactor = 0
	// Capacity also declines when other nodes take more of it, but latency then stays.
	hasDeclined := c.capacity < declineRatio*c.peakCapacity && ratio > lenientRatio
	switch {
	case hasDeclined && r.isShedding:
		return c.transitionTo(Probing, probeRatio*c.capacity, ReasonDeclined), true
	case hasDeclined: // All waiters may still be served, so the cut is cautious.
		return c.transitionTo(Probing, max(probeRatio*c.capacity, c.Limit/2), ReasonDeclined), true
	case ratio < math.Sqrt(targetRatio):
		c.growthFactor = min(max(growth*growth, minGrowth), maxGrowth)
		return c.transitionTo(Limiting, max(c.Limit*c.growthFactor, c.Limit+1), ReasonNoQueue), true
	}
	return c.transitionTo(Limiting, math.Sqrt(c.Limit*c.getLimit(r)), ReasonTargetLatency), true
}
