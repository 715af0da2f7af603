package quotasync_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/redisconn"
	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
	"github.com/tidegate/tidegate/proxy/internal/cluster/quotasync"
	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// A sumMember reports a number, and its plan is the sum of all nodes' numbers.
type sumMember struct {
	value, sum, planCount atomic.Int64
	isActive              atomic.Bool
}

func (m *sumMember) IsActive() bool                     { return m.isActive.Load() }
func (m *sumMember) BuildReport(monotime.Instant) int64 { return m.value.Load() }

func (m *sumMember) BuildPlans(_ monotime.Instant, reports map[string]int64) map[string]int64 {
	plans, sum := map[string]int64{}, int64(0)
	for _, value := range reports {
		sum += value
	}
	for node := range reports {
		plans[node] = sum
	}
	return plans
}

func (m *sumMember) ApplyPlan(_ monotime.Instant, sum int64, _ bool) {
	m.sum.Store(sum)
	m.planCount.Add(1)
}

// startSyncer runs a syncer until stop is called or the test ends.
func startSyncer(t *testing.T, syncer *quotasync.Syncer, broker quotasync.Broker, clusterStore store.Store) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { syncer.Run(ctx, broker, clusterStore) })
	t.Cleanup(running.Wait)
	return func() { cancel(); running.Wait() }
}

func openStore(t *testing.T, address string) *store.RedisStore {
	url, err := redisconn.Parse(address)
	require.NoError(t, err)
	clusterStore := store.NewRedisStore(url, "test")
	t.Cleanup(func() { _ = clusterStore.Close() })
	return clusterStore
}

func TestSyncer_PlansThroughEmptiedAndFullRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	clusterStore := openStore(t, server.URL())
	var members [3]sumMember
	for i := range members {
		members[i].isActive.Store(true)
		syncer := quotasync.NewSyncer("node")
		syncer.SetTopics(map[string]quotasync.Topic{"sum": quotasync.Join[int64, int64](&members[i])})
		startSyncer(t, syncer, quotasync.NewRedisBroker(clusterStore.Client(), "test"), clusterStore)
	}
	for i, command := range [][]any{{"PING"}, {"FLUSHALL"}, {"CONFIG", "SET", "maxmemory", "1"}} {
		require.NoError(t, server.NewClient().Do(t.Context(), command...).Err())
		value := int64(10 + i)
		for j := range members {
			members[j].value.Store(value)
		}
		for j := range members {
			testkit.WaitUntil(t, "the sum of all reports", func() bool { return members[j].sum.Load() == 3*value })
		}
	}
}

// The simulated tests use memoryBroker, so it must respond as exchange.lua does.
func TestRedisBroker_AgreesWithMemoryBroker(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) string{
		"Redis":         func(t *testing.T) string { return redistest.Start(t).URL() },
		"Valkey":        func(t *testing.T) string { return redistest.StartValkey(t).URL() },
		"Redis Cluster": func(t *testing.T) string { return redistest.StartCluster(t).URL() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// No lease expires on either clock: the model's clock is fixed, and these TTLs are long.
			broker := quotasync.NewRedisBroker(openStore(t, start(t)).Client(), "test")
			broker.SetTTLs(time.Hour, time.Hour)
			var model brokerState
			random, sequences, now := rand.New(rand.NewPCG(1, 2)), map[string]int64{}, time.Now()
			for i := range 500 {
				request := drawRequest(random, sequences, i)
				actual, err := broker.Exchange(t.Context(), request)
				require.NoError(t, err)
				for node := range actual.IdleTimes {
					actual.IdleTimes[node] = 0
				}
				require.Equal(t, model.exchange(now, request), actual, "request %d: %+v", i, request)
			}
		})
	}
}

func drawRequest(random *rand.Rand, sequences map[string]int64, index int) quotasync.Request {
	drawNode := func() string { return fmt.Sprint("node ", random.IntN(3)) }
	request := quotasync.Request{Node: drawNode(), IsStopping: random.IntN(30) == 0, Plans: map[string][]byte{}}
	sequences[request.Node]++
	if random.IntN(20) == 0 {
		sequences[request.Node]++
	}
	request.Sequence = sequences[request.Node]
	if random.IntN(4) > 0 {
		request.Report = fmt.Append(nil, "report ", index)
	}
	request.Plans[drawNode()] = fmt.Append(nil, "plan ", index)
	if random.IntN(20) == 0 {
		request.Plans[drawNode()] = nil
	}
	return request
}
