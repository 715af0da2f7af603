package ratelimit

import (
	"math"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/quota"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// RoundingError is the part of a token that floating-point refills may lose.
const RoundingError = 1e-9

// A Rate is the parameters of a token bucket.
type Rate struct {
	PerSecond float64 // The refill rate, in tokens per second.
	Burst     float64 // The capacity, in tokens.
}

// GetRefillTime returns the time in which a bucket gains tokens, up to 100 years.
func (r Rate) GetRefillTime(tokens float64) time.Duration {
	const maxRefillTime = 100 * 365 * 24 * time.Hour
	return time.Duration(min(tokens/r.PerSecond, maxRefillTime.Seconds()) * float64(time.Second))
}

// A bucket is the token bucket of one key. In a cluster it is this node's
// replica of the shared balance, which goes negative when several nodes
// spend the same tokens concurrently; later refills repay the deficit.
type bucket struct {
	rate      Rate
	tokens    float64
	updatedAt monotime.Instant
	demand    float64 // Tokens requested per second, as a moving average over about one second.

	peerFraction    float64 // The fraction of the refill that other nodes are expected to use.
	withheld        float64 // Tokens reserved for other nodes until they report their actual use.
	outageFraction  float64 // This node's fraction of the rate during an outage; 0 means an equal share.
	unreportedCount int64   // Tokens spent since the last report.
	isDirty         bool    // The bucket's key is in shard.dirtyKeys.
}

// refill adds the tokens accrued up to now, and decays the demand.
func (b *bucket) refill(now monotime.Instant) {
	elapsed := max(now.Sub(b.updatedAt).Seconds(), 0) // Requests reach the bucket slightly out of order.
	accrued := elapsed * b.rate.PerSecond
	b.tokens = min(b.tokens+accrued*(1-b.peerFraction), b.rate.Burst)
	b.withheld += accrued * b.peerFraction
	b.demand /= 1 + elapsed
	b.updatedAt = max(b.updatedAt, now)
}

// getCostFactor returns the multiplier of each cost. During an outage it includes the
// other nodes' unreported requests, which divides both the rate and the burst.
func (b *bucket) getCostFactor(outageNodeCount int) float64 {
	switch {
	case outageNodeCount == 0:
		return 1
	case b.outageFraction == 0:
		return float64(outageNodeCount)
	}
	return 1 / b.outageFraction
}

// takeTokens deducts c.Cost and returns 0, or returns the time until enough tokens are available.
func (b *bucket) takeTokens(c Charge, outageNodeCount int) (retryAfter time.Duration) {
	if c.Cost == 0 {
		return 0
	}
	cost, factor := float64(c.Cost), b.getCostFactor(outageNodeCount)
	b.demand += min(cost, max(b.rate.Burst, 1))
	required := max(cost, min(cost*factor, b.rate.Burst)) // A full bucket covers any outage factor.
	if required-b.tokens <= RoundingError {
		b.tokens -= cost * factor
		b.unreportedCount += c.Cost
		return 0
	}
	if c.AllowsDebt {
		deducted := max(min(cost*factor, b.tokens+b.rate.Burst), 0)
		b.tokens -= deducted
		b.unreportedCount += int64(deducted / factor)
	}
	return 1 + b.rate.GetRefillTime(required-b.tokens)
}

// applyPlan replaces the other nodes' expected use with their reported use.
func (b *bucket) applyPlan(plan quota.BucketPlan, nodeCount int) {
	b.tokens += b.withheld - float64(plan.Used) + b.getDriftCorrection(plan)
	if plan.Peers != nil { // This replica may be new, and so have missed earlier use.
		b.tokens = min(b.tokens, float64(plan.Peers.Tokens))
	}
	// The deficit includes what all nodes spend before they hear from each other.
	maxDeficit := max(b.rate.Burst, b.rate.PerSecond) * float64(max(nodeCount-1, 1))
	b.tokens = min(max(b.tokens, -maxDeficit), b.rate.Burst)
	demand := float64(plan.Demand)
	b.peerFraction = demand / max(demand+b.demand, b.rate.PerSecond)
	b.withheld, b.outageFraction = 0, 0
	if plan.TotalDemand > 0 {
		b.outageFraction = plan.GetOutageFraction(b.rate.PerSecond, nodeCount)
	}
}

// getDriftCorrection returns the tokens that move the replica toward the mean of all replicas.
// Otherwise differences persist, and the fullest replica admits every request.
func (b *bucket) getDriftCorrection(plan quota.BucketPlan) float64 {
	// reportLag bounds the age of use that is in transit, and maxRefillShift a correction, in seconds.
	const convergenceFactor, reportLag, maxRefillShift = 0.05, 2.0, 0.05
	drift := float64(plan.Drift)
	if math.Abs(drift) > 1+reportLag*(b.demand+float64(plan.Demand)) {
		return convergenceFactor * drift
	}
	// Use in transit may explain the drift. A slow bucket would then lose part of a token for hours.
	maxCorrection := maxRefillShift * b.rate.PerSecond
	return min(max(convergenceFactor*drift, -maxCorrection), maxCorrection)
}
