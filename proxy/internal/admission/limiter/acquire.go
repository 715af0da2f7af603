package limiter

import (
	"sync"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/concurrency"
)

// Decide gives the exchange a permit, which it may have to wait for, or refuses it.
func (l *Limiter) Decide(ex *exchange.Exchange) exchange.Verdict { return waitForVerdict(l, ex) }

func waitForVerdict(l exchange.Limiter, ex *exchange.Exchange) exchange.Verdict {
	verdict, waiter := l.Acquire(ex)
	for waiter != nil {
		waiter.Wait(ex)
		verdict, waiter = waiter.Resume(ex)
	}
	return verdict
}

// Acquire implements exchange.Limiter.
func (l *Limiter) Acquire(ex *exchange.Exchange) (exchange.Verdict, exchange.Waiter) {
	return l.acquire(ex, nil, nil)
}

// acquire requests a permit of l and then one of next. held is the permit of a previous
// limiter. Both may be nil.
func (l *Limiter) acquire(ex *exchange.Exchange, held *permit, next *Limiter) (exchange.Verdict, exchange.Waiter) {
	switch {
	case l.getLimit() == concurrency.Off:
	case ex.DryRun:
		if verdict := l.predict(ex); verdict.Action != exchange.Admit {
			return verdict, nil
		}
	default:
		p := newPermit(l)
		p.outer, p.nextLimiter = held, next
		if !l.request(p, ex) {
			return exchange.Verdict{}, p
		}
		held = p
	}
	return continueAdmission(ex, held, next)
}

// continueAdmission asks next, if there is one, and otherwise admits ex with the permit that it has obtained.
func continueAdmission(ex *exchange.Exchange, held *permit, next *Limiter) (exchange.Verdict, exchange.Waiter) {
	if next != nil {
		return next.acquire(ex, held, nil)
	}
	if held != nil {
		ex.SetPermit(held)
	}
	return exchange.Verdict{}, nil
}

// Suspend implements exchange.Waiter.
func (p *permit) Suspend(ex *exchange.Exchange, waker exchange.Waker) bool {
	if !p.setWakerIfWaiting(nil) { // An immediate verdict needs no watch, which may allocate.
		return false
	}
	if ex.Peer != nil { // Before the waker is set, since Resume may then run at any time.
		p.stopWatching = ex.Peer.WatchDisconnect(p.cancelFunc)
	}
	return p.setWakerIfWaiting(waker)
}

func (p *permit) setWakerIfWaiting(waker exchange.Waker) (isWaiting bool) {
	p.limiter.mu.Lock()
	defer p.limiter.mu.Unlock()
	if p.waiter.IsWaiting() {
		p.waker = waker
	}
	return p.waiter.IsWaiting()
}

// callWaker reports the end of the wait to a suspended request. The caller holds limiter.mu.
func (p *permit) callWaker() {
	if waker := p.waker; waker != nil {
		p.waker = nil
		waker.Wake()
	}
}

// A blockingWaker resumes a goroutine that is blocked in permit.Wait.
type blockingWaker struct{ sync.WaitGroup }

func (w *blockingWaker) Wake() { w.Done() }

// Wait implements exchange.Waiter.
func (p *permit) Wait(ex *exchange.Exchange) {
	p.blocking.Add(1)
	if !p.Suspend(ex, &p.blocking) {
		p.blocking.Done()
	}
	p.blocking.Wait()
}

// Resume implements exchange.Waiter.
func (p *permit) Resume(ex *exchange.Exchange) (exchange.Verdict, exchange.Waiter) {
	if p.stopWatching != nil {
		p.stopWatching()
		p.stopWatching = nil
	}
	verdict := p.verdict
	if verdict.Action == exchange.Admit {
		return continueAdmission(ex, p, p.nextLimiter)
	}
	if p.outer != nil {
		p.outer.Release(exchange.Dropped)
	}
	p.recycle()
	return verdict, nil
}
