package jobqueue

import (
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// A gauge lags behind its service, so an open gate does not mean that the
// service can take the whole backlog. Delivery of deferred jobs starts slowly.
const (
	// initialRate is the rate at the start and after idleReset, in jobs per second.
	initialRate = 10
	// rateIncrement is what each delivery adds to the rate, which thus doubles in 1.4 s.
	rateIncrement = 0.5
	// idleReset is the time without deliveries after which the rate returns to initialRate.
	idleReset = 5 * time.Second
	// burstDuration is the token bucket's size, as time at the current rate.
	burstDuration = 20 * time.Millisecond
)

// A deliveryThrottle limits the rate at which deferred jobs are delivered. The rate grows with each
// success, and halves on a failure or a closed gate. It implements job.Throttle.
type deliveryThrottle struct {
	areGatesOpen func() bool // Reports whether the route's gates are open.

	mu           sync.Mutex
	tokens       *rate.Limiter
	deliveredAt  time.Time
	hasBackedOff bool // The rate has been halved since the last successful delivery.
}

func newDeliveryThrottle(areGatesOpen func() bool) *deliveryThrottle {
	return &deliveryThrottle{areGatesOpen: areGatesOpen, tokens: rate.NewLimiter(initialRate, 1)}
}

func (t *deliveryThrottle) CountFreeSlots() int {
	if !t.areGatesOpen() {
		t.decreaseRate()
		return 0
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.deliveredAt) > idleReset {
		t.setRate(initialRate)
	}
	return int(t.tokens.Tokens())
}

func (t *deliveryThrottle) RecordStarts(jobs int) {
	for range jobs {
		t.tokens.Reserve()
	}
}

func (t *deliveryThrottle) increaseRate() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.deliveredAt, t.hasBackedOff = time.Now(), false
	t.setRate(t.tokens.Limit() + rateIncrement)
}

func (t *deliveryThrottle) decreaseRate() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.hasBackedOff {
		t.hasBackedOff = true
		t.setRate(max(t.tokens.Limit()/2, initialRate))
	}
}

func (t *deliveryThrottle) setRate(limit rate.Limit) {
	t.tokens.SetLimit(limit)
	t.tokens.SetBurst(1 + int(float64(limit)*burstDuration.Seconds()))
}
