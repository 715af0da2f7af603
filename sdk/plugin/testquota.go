//go:build !wasm

package plugin

import (
	"cmp"
	"fmt"
	"math"
	"time"
)

type bucketID struct {
	key    string
	period time.Duration
}

// A testBucket is the token bucket of a single node.
type testBucket struct {
	tokens    float64
	updatedAt time.Duration
}

func (h *host) chargeQuota(q Quota, key string, cost int64) Balance {
	if q.Limit < 1 || q.Period < time.Millisecond || q.Burst < 0 || cost < 0 {
		panic(fmt.Sprintf("plugin: found quota %+v and cost %d; expected Limit >= 1, Period >= 1ms and no negative value", q, cost))
	}
	const roundingError = 1e-9
	id, burst, tokensPerNanosecond := bucketID{key, q.Period}, float64(cmp.Or(q.Burst, q.Limit)), float64(q.Limit)/float64(q.Period)
	getRefillTime := func(tokens float64) time.Duration {
		return time.Duration(math.Ceil(tokens/tokensPerNanosecond/1e6-1e-5)) * time.Millisecond
	}
	tokens := burst
	if b, found := h.buckets[id]; found {
		tokens = min(b.tokens+float64(h.test.now-b.updatedAt)*tokensPerNanosecond, burst)
	}
	balance := Balance{IsAllowed: cost == 0 || tokens+roundingError >= float64(cost)}
	if balance.IsAllowed || h.isFinishing {
		tokens = max(tokens-float64(cost), -burst)
	}
	if !balance.IsAllowed {
		balance.RetryAfter = getRefillTime(float64(cost) - tokens)
	}
	h.buckets[id] = testBucket{tokens, h.test.now}
	balance.Remaining, balance.Reset = int64(max(tokens, 0)+roundingError), getRefillTime(burst-tokens)
	return balance
}
