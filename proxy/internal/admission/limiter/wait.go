package limiter

import (
	"math"
	"slices"

	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/waitqueue"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
)

const (
	// maxWaiters bounds the wait queues of one limiter together.
	maxWaiters = 50_000
	// Where max_wait is not set it is defaultMaxWait seconds, or maxWaitRatio
	// baselines up to maxDefaultMaxWait.
	defaultMaxWait, maxDefaultMaxWait = 10.0, 120.0
	maxWaitRatio                      = 24
	// expirySweeps is how often a queue is searched within its longest wait.
	expirySweeps = 20
)

func (l *Limiter) enqueue(p *permit, now float64) {
	c := p.class
	if !c.isQueued {
		c.overload.Start(now)
		c.isQueued, l.queued = true, append(l.queued, c)
	}
	c.queue.Push(&p.waiter)
	c.countTenant(&p.waiter)
	l.waiting++
	if l.waiting > maxWaiters {
		longest := slices.MaxFunc(l.queued, func(a, b *class) int { return a.queue.Len() - b.queue.Len() })
		l.refuse(longest.queue.Evict(), queueFull)
	}
	l.dispatch(now)
	l.setTimer()
}

// dispatch hands free permits to waiters: by priority, and then to the endpoint
// with the fewest requests in flight.
func (l *Limiter) dispatch(now float64) {
	for l.waiting > 0 {
		var next *class
		for _, c := range l.queued {
			if c.queue.Len() > 0 && l.canAdmit(c.queue.Peek(c.overload.IsNewestFirst()).Value) && (next == nil || c.precedes(next)) {
				next = c
			}
		}
		if next == nil {
			break
		}
		p := next.queue.Pop(next.overload.IsNewestFirst()).Value
		l.issue(p, now)
		l.wake(p, exchange.Verdict{})
	}
	if l.isDraining {
		for _, c := range l.queued {
			c.queue.Expire(math.Inf(1), func(w *waitqueue.Waiter[*permit]) { l.refuse(w, shuttingDown) })
		}
	}
}

func (c *class) precedes(other *class) bool {
	level, otherLevel := c.queue.GetHighestLevel(), other.queue.GetHighestLevel()
	return level < otherLevel || level == otherLevel && c.InFlight < other.InFlight
}

// wake delivers the verdict of a request that has left its queue.
func (l *Limiter) wake(p *permit, verdict exchange.Verdict) {
	l.waiting--
	p.verdict = verdict
	l.signal(p)
}

// cancel ends the wait of a request whose client has disconnected.
func (p *permit) cancel() {
	l := p.limiter
	now := l.clock.getNow()
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.waiter.IsWaiting() {
		p.class.overload.RecordLoss(now - p.waiter.Since)
		l.refuse(p.class.queue.Remove(&p.waiter), clientLeft)
	}
}

// shed refuses the waiters of one class that cannot be served.
func (l *Limiter) shed(c *class, now float64) {
	maxWait := l.settings.MaxWait.Seconds()
	if maxWait == 0 {
		maxWait = min(max(defaultMaxWait, maxWaitRatio*c.Baseline), maxDefaultMaxWait)
	}
	c.overload.Update(now, c.queue.Len(), maxWait, c.Baseline)
	for c.overload.IsRefusing() && c.queue.Len() > c.overload.MaxLength {
		l.refuse(c.queue.Evict(), overloaded)
	}
	if wait := c.overload.GetMaxWait(maxWait, c.Baseline); now-c.lastExpiry >= wait/expirySweeps {
		c.lastExpiry = now
		c.queue.Expire(now-wait, func(w *waitqueue.Waiter[*permit]) { l.refuse(w, timedOut) })
	}
	c.Waiting, c.IsShedding = c.queue.Len(), c.overload.IsShedding
}
