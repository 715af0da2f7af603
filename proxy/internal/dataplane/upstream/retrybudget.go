package upstream

import (
	"time"

	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// A retryBudget allows minRetries, so that an upstream with little traffic can
// retry at all, and one more for every requestsPerRetry first attempts.
const (
	budgetWindow     = 5 * time.Second
	minRetries       = 10
	requestsPerRetry = 5
)

// A retryBudget bounds retries to a share of the requests in the last one to two windows, so that they cannot
// multiply an overload. Its methods take the running total of attempts, so a successful request never updates it.
type retryBudget struct {
	retryCount, deniedCount uint64
	previous, current       windowStart
}

// A windowStart has the running totals at the start of a window.
type windowStart struct {
	time                     monotime.Instant
	attemptCount, retryCount uint64
}

// advanceWindow starts a new window if the current one has ended.
func (b *retryBudget) advanceWindow(now monotime.Instant, attemptCount uint64) {
	if now.Sub(b.current.time) >= budgetWindow {
		b.previous = b.current
		b.current = windowStart{now, attemptCount, b.retryCount}
	}
}

// trySpend charges one retry, and returns false if the budget is exhausted.
func (b *retryBudget) trySpend(attemptCount uint64) bool {
	recentRetries := b.retryCount - b.previous.retryCount
	recentRequests := max(attemptCount-b.previous.attemptCount, recentRetries) - recentRetries
	if recentRetries >= minRetries+recentRequests/requestsPerRetry {
		b.deniedCount++
		return false
	}
	b.retryCount++
	return true
}

func (u *Upstream) trySpendRetry() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.retryBudget.trySpend(u.countAttempts())
}
