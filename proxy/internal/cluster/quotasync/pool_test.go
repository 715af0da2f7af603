package quotasync_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const slowService = 2 * time.Second

func runSimulation(t *testing.T, serviceTime time.Duration, scenario func(*testing.T, *simulation)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { scenario(t, newSimulation(t, 1, serviceTime)) })
}

// assertSaturated checks that the service gets its limit and never more.
func assertSaturated(t *testing.T, s *simulation, limit int, duration time.Duration) {
	t.Helper()
	peak, mean := s.measure(duration)
	assert.LessOrEqual(t, peak, limit)
	assert.GreaterOrEqual(t, mean, float64(limit)*0.93)
}

func TestPool_HoldsLimitForSlowService(t *testing.T) {
	runSimulation(t, slowService, func(t *testing.T, s *simulation) {
		s.startNodes(12, 10, 10, 10)
		assertSaturated(t, s, 12, time.Minute)
	})
}

func TestPool_HoldsLimitThroughOutageAndRecovery(t *testing.T) {
	for name, fault := range map[string]redisFault{"down": faultDown, "frozen": faultFrozen, "lossy": faultLossy} {
		t.Run(name, func(t *testing.T) {
			runSimulation(t, slowService, func(t *testing.T, s *simulation) {
				s.startNodes(12, 10, 10, 10)
				time.Sleep(5 * time.Second)
				s.broker.setFault(fault)
				assertSaturated(t, s, 12, 10*time.Second)
				s.broker.setFault(noFault)
				assertSaturated(t, s, 12, 10*time.Second)
			})
		})
	}
}

func TestPool_FollowsLimitChangedDuringOutage(t *testing.T) {
	runSimulation(t, slowService, func(t *testing.T, s *simulation) {
		s.startNodes(12, 10, 10, 10)
		time.Sleep(10 * time.Second)
		s.broker.setFault(faultDown)
		for _, c := range []struct{ limit, minPeak int }{{10, 8}, {24, 24}, {2, 2}} {
			for _, n := range s.nodes {
				n.setLimit(c.limit)
			}
			time.Sleep(2 * slowService)
			peak, _ := s.measure(5 * time.Second)
			assert.LessOrEqual(t, peak, c.limit)
			assert.GreaterOrEqual(t, peak, c.minPeak)
		}
	})
}

func TestPool_LowestLimitApplies(t *testing.T) {
	runSimulation(t, slowService, func(t *testing.T, s *simulation) {
		s.startNodes(20, 10, 10, 10)
		s.nodes[1].setLimit(10)
		time.Sleep(5 * time.Second)
		assertSaturated(t, s, 10, 10*time.Second)
	})
}

func TestPool_SharesFollowTraffic(t *testing.T) {
	runSimulation(t, slowService, func(t *testing.T, s *simulation) {
		s.startNodes(12, 30, 0, 0)
		assertSaturated(t, s, 12, 10*time.Second)
		s.nodes[0].setLoad(load{})
		s.nodes[2].setLoad(load{perSecond: 30, level: normalLevel})
		assertSaturated(t, s, 12, 25*time.Second)
		assert.GreaterOrEqual(t, s.getPermits()[2], 11)
	})
}

func TestPool_IdleNodeServesDuringOutage(t *testing.T) {
	runSimulation(t, slowService, func(t *testing.T, s *simulation) {
		s.startNodes(12, 30, 0, 0)
		time.Sleep(5 * time.Second)
		s.broker.setFault(faultDown)
		s.nodes[1].setLoad(load{perSecond: 10})
		s.nodes[2].setLoad(load{perSecond: 10})
		peak, _ := s.measure(10 * time.Second)
		assert.Equal(t, 12, peak)
		assert.Equal(t, []int{10, 1, 1}, s.getPermits())
	})
}

func TestPool_KeepsPriorityAndTenantFairnessAcrossNodes(t *testing.T) {
	for name, c := range map[string]struct {
		loads    [2]load
		expected int // The second node's permits.
	}{
		"critical requests first": {[2]load{{300, normalLevel, 0}, {300, 0, 0}}, 19},
		"busy tenants evenly":     {[2]load{{1000, normalLevel, 1}, {200, normalLevel, 2}}, 10},
		"one tenant by demand":    {[2]load{{900, normalLevel, 1}, {300, normalLevel, 1}}, 5},
	} {
		t.Run(name, func(t *testing.T) {
			runSimulation(t, 100*time.Millisecond, func(t *testing.T, s *simulation) {
				for _, l := range c.loads {
					s.startNode(20, 0).setLoad(l)
				}
				time.Sleep(5 * time.Second)
				assert.InDelta(t, c.expected, s.getPermits()[1], 1)
			})
		})
	}
}

func TestPool_RotatesFewerPermitsThanNodes(t *testing.T) {
	for _, serviceTime := range []time.Duration{20 * time.Millisecond, slowService} {
		runSimulation(t, serviceTime, func(t *testing.T, s *simulation) {
			s.startNodes(2, 100, 100, 100, 100, 100)
			const duration = 40 * time.Second
			peak, mean := s.measure(duration)
			assert.Equal(t, 2, peak)
			assert.Greater(t, mean, 1.7)
			for _, n := range s.nodes {
				s.runLocked(func() { assert.InEpsilon(t, int(2*duration/serviceTime/5), n.servedCount, 0.4) })
			}
		})
	}
}

func TestPool_NodeStartedDuringOutageTakesOneThird(t *testing.T) {
	runSimulation(t, slowService, func(t *testing.T, s *simulation) {
		s.broker.setFault(faultDown)
		s.startNodes(12, 10, 10, 10)
		assertSaturated(t, s, 12, 10*time.Second)
		s.broker.setFault(noFault)
		assertSaturated(t, s, 12, 10*time.Second)
	})
}

func TestPool_BriefOutageDoesNotDelayNewNode(t *testing.T) {
	runSimulation(t, 20*time.Millisecond, func(t *testing.T, s *simulation) {
		s.startNodes(12, 0, 0)
		time.Sleep(2 * time.Second)
		s.broker.setFault(faultFrozen)
		time.Sleep(time.Second)
		s.broker.setFault(noFault)
		s.startNodes(12, 0)
		time.Sleep(1500 * time.Millisecond)
		assert.Equal(t, []int{4, 4, 4}, s.getPermits())
	})
}

func TestWaitForPermits_ReturnsWithFirstShare(t *testing.T) {
	const timeout = time.Second
	for name, test := range map[string]struct {
		limit, otherNodes, minPermits int
		fault                         redisFault
	}{
		"first node":               {limit: 1, minPermits: 1},
		"joining node":             {limit: 12, otherNodes: 2, minPermits: 1},
		"fewer permits than nodes": {limit: 1, otherNodes: 2},
		"no fixed limit":           {},
		"Redis down":               {limit: 12, minPermits: 4, fault: faultDown},
		"Redis frozen":             {limit: 12, minPermits: 4, fault: faultFrozen},
	} {
		t.Run(name, func(t *testing.T) {
			runSimulation(t, slowService, func(t *testing.T, s *simulation) {
				s.startNodes(test.limit, make([]float64, test.otherNodes)...)
				time.Sleep(3 * time.Second)
				s.broker.setFault(test.fault)
				start := time.Now()
				s.startNode(test.limit, 0).syncer.WaitForPermits(timeout)
				assert.Less(t, time.Since(start), timeout)
				assert.GreaterOrEqual(t, s.getPermits()[test.otherNodes], test.minPermits)
			})
		})
	}
}

func TestWaitForPermits_TimesOutWhileCrashedNodeHoldsLimit(t *testing.T) {
	runSimulation(t, slowService, func(t *testing.T, s *simulation) {
		crashed := s.startNode(12, 0)
		time.Sleep(time.Second)
		crashed.kill()
		restarted, start := s.startNode(12, 0), time.Now()
		restarted.syncer.WaitForPermits(time.Second)
		assert.Equal(t, time.Second, time.Since(start))
		assert.Zero(t, s.getPermits()[1])
	})
}

func TestPool_SharesOfDepartedNodesAreReused(t *testing.T) {
	runSimulation(t, 20*time.Millisecond, func(t *testing.T, s *simulation) {
		s.startNodes(12, 0, 0, 0)
		time.Sleep(3 * time.Second)
		require.Equal(t, []int{4, 4, 4}, s.getPermits())
		s.nodes[0].stop()
		require.NoError(t, s.nodes[0].syncer.Close())
		time.Sleep(time.Second)
		assert.Equal(t, []int{6, 6}, s.getPermits()[1:], "after the leader's shutdown")
		s.nodes[1].kill()
		time.Sleep(4 * time.Second)
		assert.Equal(t, 12, s.getPermits()[2], "after a crash")
	})
}

func TestPool_StaysSharedThroughRollingRename(t *testing.T) {
	runSimulation(t, slowService, func(t *testing.T, s *simulation) {
		s.startNodes(12, 10, 10, 10)
		time.Sleep(5 * time.Second)
		for _, n := range s.nodes {
			n.setName("store")
			assertSaturated(t, s, 12, 5*time.Second)
		}
	})
}

func TestSyncer_TrafficIsLinearInNodesAndSmallWhenIdle(t *testing.T) {
	measureBytes := func(nodeCount int, perSecond float64) (byteCount int) {
		runSimulation(t, 100*time.Millisecond, func(_ *testing.T, s *simulation) {
			s.startNodes(100, slices.Repeat([]float64{perSecond}, nodeCount)...)
			time.Sleep(3 * time.Second)
			byteCount = s.broker.measureBytes(time.Second)
		})
		return byteCount
	}
	assert.InEpsilon(t, 4*measureBytes(4, 50), measureBytes(16, 50), 0.1)
	assert.Less(t, measureBytes(16, 0), 16*100)
}

// A faultInjector applies random faults and changes, and tracks the highest limit
// under which a request that is still in the service can have been admitted.
type faultInjector struct {
	*simulation
	drawSource  *rand.Rand
	liveNodes   []*simulatedNode
	maxLimit    int
	changedAt   time.Time
	isFaulty    bool
	recoveredAt time.Time
}

func (f *faultInjector) setFault(fault redisFault) {
	if f.isFaulty {
		f.recoveredAt = time.Now()
	}
	f.isFaulty = fault != noFault
	f.broker.setFault(fault)
}

// getTolerance allows for an outage that begins after a node without permits has
// been granted a reserve permit, and before the node that releases it receives its plan.
func (f *faultInjector) getTolerance() int {
	if f.isFaulty || time.Since(f.recoveredAt) < 8*time.Second {
		return 1
	}
	return 0
}

func (f *faultInjector) injectFault() (description string) {
	index := f.drawSource.IntN(len(f.liveNodes))
	n := f.liveNodes[index]
	switch f.drawSource.IntN(10) {
	case 0, 1:
		fault := redisFault(1 + f.drawSource.IntN(3))
		f.setFault(fault)
		return fmt.Sprint("fault ", fault)
	case 2:
		f.broker.restoreSnapshot(brokerState{})
		return "Redis loses its data"
	case 3:
		snapshot := f.broker.takeSnapshot()
		time.Sleep(time.Duration(f.drawSource.IntN(500)) * time.Millisecond)
		f.broker.restoreSnapshot(snapshot)
		return "Redis fails over to a replica that lags"
	case 4:
		limit := 1 + f.drawSource.IntN(16)
		f.maxLimit, f.changedAt = max(f.maxLimit, limit), time.Now()
		for _, n := range f.liveNodes {
			n.setLimit(limit)
			time.Sleep(time.Duration(f.drawSource.IntN(100)) * time.Millisecond)
		}
		return fmt.Sprint("limit ", limit)
	case 5:
		n.setName([]string{"shop", "store", "mall"}[f.drawSource.IntN(3)])
		return fmt.Sprint("rename on node ", index)
	case 6, 7:
		l := load{float64(f.drawSource.IntN(3) * 15), f.drawSource.IntN(4), f.drawSource.Uint64N(3)}
		n.setLoad(l)
		return fmt.Sprint("load ", l, " on node ", index)
	}
	f.setFault(noFault)
	return "Redis is reachable"
}

// restartNode crashes a node while Redis works, since a node that has never reached
// Redis cannot know its share.
func (f *faultInjector) restartNode() {
	f.setFault(noFault)
	for _, n := range f.liveNodes {
		n.setName("shop")
	}
	time.Sleep(6 * time.Second)
	index := f.drawSource.IntN(len(f.liveNodes))
	f.liveNodes[index].kill()
	f.liveNodes[index] = f.startNode(f.liveNodes[index].GetLimit(), 15)
	time.Sleep(5 * time.Second)
}

func TestPool_HoldsLimitThroughRandomFaults(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				s := newSimulation(t, seed, []time.Duration{slowService, 200 * time.Millisecond}[seed%2])
				s.startNodes(12, slices.Repeat([]float64{15}, 2+int(seed%3))...)
				time.Sleep(time.Second)
				f := faultInjector{simulation: s, drawSource: rand.New(rand.NewPCG(seed, 3)), liveNodes: slices.Clone(s.nodes), maxLimit: 12}
				for step := range 40 {
					if time.Since(f.changedAt) > 2*slowService {
						f.maxLimit = f.liveNodes[0].GetLimit()
					}
					s.runLocked(func() { s.peak = 0 })
					tolerance := f.getTolerance()
					if step%20 == 10 {
						f.restartNode()
					}
					t.Log(s.getPermits(), f.injectFault())
					time.Sleep(time.Duration(f.drawSource.ExpFloat64() * float64(2*time.Second)))
					s.runLocked(func() { require.LessOrEqual(t, s.peak, f.maxLimit+max(tolerance, f.getTolerance())) })
				}
				s.broker.setFault(noFault)
				for _, n := range f.liveNodes {
					n.setLimit(12)
					n.setLoad(load{perSecond: 50})
				}
				time.Sleep(10 * time.Second)
				assertSaturated(t, s, 12, 5*time.Second)
			})
		})
	}
}
