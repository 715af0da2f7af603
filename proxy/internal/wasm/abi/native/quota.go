package native

import (
	"fmt"
	"math"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/tidegate/tidegate/proxy/internal/admission/gate/ratelimit"
)

const (
	maxQuotaTokens = 1e15 // Below 2^53, so that a float64 counts single tokens.
	minQuotaPeriod = time.Millisecond
	quotaFuel      = 1000
)

// The byte offsets of charge_quota's result. Each field is an i64.
const (
	offsetQuotaRemaining  = 0
	offsetQuotaReset      = 8
	offsetQuotaRetryAfter = 16
	quotaResultSize       = 24
)

// chargeQuota implements charge_quota(key, key_length, limit, period, burst, cost, result).
func chargeQuota(g *guest, stack []uint64) {
	g.ChargeFuel(quotaFuel)
	limit, period, burst, cost := int64(stack[2]), time.Duration(stack[3]), int64(stack[4]), int64(stack[5])
	g.TrapOnError(checkQuota(limit, period, burst, cost))
	if burst == 0 {
		burst = limit
	}
	var key xxhash.Digest
	key.ResetWithSeed(uint64(period))
	_, _ = key.Write(g.Bytes(stack[0], stack[1])) // A hash never fails.
	result := g.Bytes(stack[6], quotaResultSize)

	rate := ratelimit.Rate{PerSecond: float64(limit) / period.Seconds(), Burst: float64(burst)}
	balance := g.program.Quotas.Charge(g.now, ratelimit.Charge{
		Key: key.Sum64(), Rate: rate, Cost: cost, AllowsDebt: g.phase == finishing, IsDryRun: g.isDryRun(),
	})
	isAvailable, retryAfter := balance.RetryAfter == 0, time.Duration(0)
	if !isAvailable {
		retryAfter = max(roundUpToMilliseconds(balance.RetryAfter), time.Millisecond)
	}
	le.PutUint64(result[offsetQuotaRemaining:], uint64(math.Floor(max(balance.Tokens, 0)+ratelimit.RoundingError)))
	le.PutUint64(result[offsetQuotaReset:], uint64(roundUpToMilliseconds(rate.GetRefillTime(rate.Burst-balance.Tokens))))
	le.PutUint64(result[offsetQuotaRetryAfter:], uint64(retryAfter))
	stack[0] = uint64(flagIf(1, isAvailable))
}

func checkQuota(limit int64, period time.Duration, burst, cost int64) error {
	switch {
	case limit < 1 || limit > maxQuotaTokens:
		return fmt.Errorf("charge_quota: limit is %d, expected 1 to %d", limit, int64(maxQuotaTokens))
	case period < minQuotaPeriod:
		return fmt.Errorf("charge_quota: period is %v, expected at least %v", period, minQuotaPeriod)
	case burst < 0 || burst > maxQuotaTokens:
		return fmt.Errorf("charge_quota: burst is %d, expected 0 to %d", burst, int64(maxQuotaTokens))
	case cost < 0:
		return fmt.Errorf("charge_quota: cost is %d, expected at least 0", cost)
	}
	return nil
}

// roundUpToMilliseconds ignores an excess of a few nanoseconds, which is floating-point error.
func roundUpToMilliseconds(d time.Duration) time.Duration {
	const tolerance = 10 * time.Nanosecond
	return (d + time.Millisecond - tolerance).Truncate(time.Millisecond)
}
