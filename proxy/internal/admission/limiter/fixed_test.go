package limiter

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/quota"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
	"github.com/tidegate/tidegate/proxy/internal/platform/concurrency"
)

func TestBulkhead_BoundsItsRouteBeforeAnyUpstreamLimit(t *testing.T) {
	for _, upstreamLimit := range []concurrency.Limit{concurrency.Off, concurrency.Adaptive, concurrency.Shadow, 3} {
		runWithLimiter(t, upstreamLimit, func(t *testing.T, upstream *Limiter) {
			bulkhead := NewBulkhead(Settings{Name: "reports", Limit: 2}, upstream.events)
			requests := startRequests(bulkhead.Before(upstream), "/reports", 4)
			require.Equal(t, []string{"admit", "admit", "wait", "wait"}, getStates(requests...), upstreamLimit)
			serveInSequence(t, upstream, "/", 1)

			requests[0].ReleasePermit(exchange.Served)
			require.Equal(t, []string{"admit", "wait"}, getStates(requests[2:]...), upstreamLimit)
			assert.Equal(t, exchange.Cause{Gate: "route:reports", Reason: "timed out waiting for a permit", Value: 2, Threshold: 2},
				requests[3].waitForVerdict().Cause)

			abandoned := requests[1].DetachPermit()
			abandoned.Abandon()
			assert.Equal(t, 2, bulkhead.Status().Inflight)
			abandoned.Release(exchange.Aborted)
			requests[2].Finish()
			assert.Zero(t, bulkhead.Status().Inflight+upstream.Status().Inflight, upstreamLimit)
		})
	}
}

func TestBulkhead_ReleasesItsPermitWhenUpstreamRefuses(t *testing.T) {
	runWithLimiter(t, 1, func(t *testing.T, upstream *Limiter) {
		bulkhead := NewBulkhead(Settings{Name: "reports", Limit: 2}, upstream.events)
		gate := bulkhead.Before(upstream)
		assert.Equal(t, "shop", startRequests(gate, "/reports", 2)[1].waitForVerdict().Gate)
		assert.Zero(t, gate.Decide(&exchange.Exchange{DryRun: true}))
		assert.Equal(t, 1, bulkhead.Status().Inflight)
	})
}

func TestBulkhead_NamesItsRouteInEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		journal := event.NewJournal("test")
		bulkhead := NewBulkhead(Settings{Name: "reports", Limit: 1, MaxWait: time.Second}, journal)
		var clients sync.WaitGroup
		for range 500 {
			clients.Go(func() { serveRequest(bulkhead, "/", 100*time.Millisecond, exchange.Served) })
			time.Sleep(10 * time.Millisecond)
		}
		clients.Wait()
		require.NotEmpty(t, journal.Events())
		assert.Equal(t, "route:reports", journal.Events()[0].Subject)
		assert.Contains(t, journal.Events()[0].Message, "Route reports sheds load")
	})
}

func TestFixedPool_ReportsUsageAndFollowsItsShare(t *testing.T) {
	runWithLimiter(t, 10, func(t *testing.T, l *Limiter) {
		pool := l.GetFixedPool()
		pool.SetShare(quota.Share{Permits: 1, Limit: 10, Nodes: 2})
		requests := startRequests(l, "/", 3)
		level, usage := getLevel(exchange.Normal), pool.TakeUsage()
		assert.Equal(t, []any{1, 2, int64(3)}, []any{usage.InUse, usage.Waiting[level], usage.Arrived[level]})
		pool.SetShare(quota.Share{Permits: 2, Limit: 10, Nodes: 2})
		assert.Equal(t, []string{"admit", "admit", "wait"}, getStates(requests...))
		assert.Equal(t, &ClusterStatus{Limit: 10, Nodes: 2}, l.Status().Cluster)
	})
}
