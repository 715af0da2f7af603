package plugin

import "time"

// A Quota is the rate of a token bucket that all nodes of a cluster share. Each key has its own
// bucket for each Period, which starts full and survives reloads and new plugin versions.
type Quota struct {
	Limit  int64         // The tokens added in each Period; at least 1.
	Period time.Duration // At least a millisecond.
	Burst  int64         // The bucket's capacity. Zero means Limit.
}

// A Balance is the state of a key's bucket after ChargeQuota.
type Balance struct {
	IsAllowed  bool          // The bucket had enough tokens for the cost.
	Remaining  int64         // The whole tokens that are left.
	Reset      time.Duration // The time until the bucket is full.
	RetryAfter time.Duration // Unless IsAllowed, the time until the bucket has enough tokens.
}

// ChargeQuota deducts cost from key's bucket if that many tokens are left. In Finish it deducts
// the cost in any case, down to minus the burst. A cost of zero only reads the balance.
func (r *Request) ChargeQuota(q Quota, key string, cost int64) Balance {
	return r.guest.host.chargeQuota(q, key, cost)
}
