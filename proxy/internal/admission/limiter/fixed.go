package limiter

import (
	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/quota"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

// GetFixedPool returns the limiter as nodes share it while its limit is a number.
func (l *Limiter) GetFixedPool() quota.Pool { return (*fixedPool)(l) }

// A fixedPool is a pointer to its limiter, so that it has the same identity.
type fixedPool Limiter

func (p *fixedPool) GetLimit() int { return max(int((*Limiter)(p).getLimit()), 0) }

func (p *fixedPool) TakeUsage() (sum quota.Usage) {
	l := (*Limiter)(p)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.getLimit() > 0 {
		for _, c := range l.classes {
			c.takeUsage(&sum)
		}
	}
	sum.InUse = l.costInFlight
	return sum
}

func (p *fixedPool) SetShare(share quota.Share) {
	(*Limiter)(p).change(func() { p.share = share })
}

// BulkheadPrefix precedes a route's name in the causes and events of its bulkhead,
// since an upstream may have the same name.
const BulkheadPrefix = "route:"

// A Bulkhead is a route's fixed limit. It is a quota.Pool.
type Bulkhead struct {
	*Limiter
	quota.Pool
}

// NewBulkhead returns a bulkhead. settings.Limit must be a number.
func NewBulkhead(settings Settings, events event.Recorder) *Bulkhead {
	l := newLimiter(settings, events, true)
	return &Bulkhead{l, l.GetFixedPool()}
}

// Before returns a limiter whose requests need a permit of the bulkhead, and then one of next.
func (b *Bulkhead) Before(next *Limiter) exchange.Limiter { return &limiterPair{b.Limiter, next} }

type limiterPair struct{ first, second *Limiter }

func (p *limiterPair) Decide(ex *exchange.Exchange) exchange.Verdict { return waitForVerdict(p, ex) }

func (p *limiterPair) Acquire(ex *exchange.Exchange) (exchange.Verdict, exchange.Waiter) {
	return p.first.acquire(ex, nil, p.second)
}

func (p *limiterPair) GetSaturation(ex *exchange.Exchange) float64 {
	return max(p.first.GetSaturation(ex), p.second.GetSaturation(ex))
}
