package limiter

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
)

type countingWaker struct{ wakeCount int }

func (w *countingWaker) Wake() { w.wakeCount++ }

func TestSuspend_WakesOnceForEachOutcome(t *testing.T) {
	for name, c := range map[string]struct {
		endWait  func(l *Limiter, holder *exchange.Exchange, peer *testPeer)
		expected exchange.Action
	}{
		"granted":      {func(_ *Limiter, holder *exchange.Exchange, _ *testPeer) { holder.ReleasePermit(exchange.Served) }, exchange.Admit},
		"refused":      {func(l *Limiter, _ *exchange.Exchange, _ *testPeer) { l.RefuseWaiters() }, exchange.Shed},
		"disconnected": {func(_ *Limiter, _ *exchange.Exchange, peer *testPeer) { peer.disconnect() }, exchange.Shed},
	} {
		t.Run(name, func(t *testing.T) {
			runWithLimiter(t, 1, func(t *testing.T, l *Limiter) {
				holder, ex, peer, waker := newExchange("/"), newExchange("/"), new(testPeer), new(countingWaker)
				require.Zero(t, l.Decide(holder))
				ex.Peer = peer
				_, waiter := l.Acquire(ex)
				require.True(t, waiter.Suspend(ex, waker))
				require.Zero(t, waker.wakeCount)

				c.endWait(l, holder, peer)
				peer.disconnect()
				require.Equal(t, 1, waker.wakeCount)
				verdict, nextWaiter := waiter.Resume(ex)
				require.Nil(t, nextWaiter)
				require.Equal(t, c.expected, verdict.Action)
				require.Equal(t, c.expected == exchange.Admit, ex.DetachPermit() != nil)
			})
		})
	}
}

func TestSuspend_ReturnsFalseAfterTheWaitHasEnded(t *testing.T) {
	runWithLimiter(t, 1, func(t *testing.T, l *Limiter) {
		holder, ex, waker := newExchange("/"), newExchange("/"), new(countingWaker)
		require.Zero(t, l.Decide(holder))
		_, waiter := l.Acquire(ex)
		holder.ReleasePermit(exchange.Served)
		require.False(t, waiter.Suspend(ex, waker))
		verdict, _ := waiter.Resume(ex)
		require.Zero(t, verdict)
		require.Zero(t, waker.wakeCount)
	})
}
