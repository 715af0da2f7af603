package quotasync_test

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/quota"
	"github.com/tidegate/tidegate/proxy/internal/cluster/quotasync"
	"github.com/tidegate/tidegate/proxy/internal/platform/periodic"
)

const (
	normalLevel = 2
	maxWaiting  = 20
)

// A simulation is nodes with one fixed limit in front of a service, in simulated time.
type simulation struct {
	t      *testing.T
	broker *memoryBroker
	nodes  []*simulatedNode

	mu          sync.Mutex // Also guards the nodes' pools.
	random      *rand.Rand
	serviceTime time.Duration // The mean. Times vary by a quarter.
	inService   int
	peak        int
	busyTime    time.Duration
}

// A simulatedNode is a quota.Pool with a wait queue and Poisson arrivals.
type simulatedNode struct {
	simulation *simulation
	syncer     *quotasync.Syncer
	topic      quotasync.Topic
	stop       func()

	limit       int
	share       quota.Share
	usage       quota.Usage
	load        load
	servedCount int
}

type load struct {
	perSecond float64
	level     int
	tenant    uint64
}

func newSimulation(t *testing.T, seed uint64, serviceTime time.Duration) *simulation {
	s := &simulation{t: t, broker: newMemoryBroker(seed), random: rand.New(rand.NewPCG(seed, 2)), serviceTime: serviceTime}
	const step = 10 * time.Millisecond
	go periodic.Run(t.Context(), step, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.busyTime += time.Duration(s.inService) * step
		for _, n := range s.nodes {
			for at := s.random.ExpFloat64(); at < n.load.perSecond*step.Seconds(); at += s.random.ExpFloat64() {
				n.addRequest()
			}
		}
	})
	return s
}

// startNode adds a node whose topic is "shop".
func (s *simulation) startNode(limit int, perSecond float64) *simulatedNode {
	n := &simulatedNode{simulation: s, limit: limit, load: load{perSecond: perSecond, level: normalLevel}}
	n.syncer, n.topic = quotasync.NewSyncer(strconv.Itoa(len(s.nodes))), quotasync.JoinPool(n)
	n.setName("shop")
	n.stop = startSyncer(s.t, n.syncer, s.broker, s.broker)
	s.runLocked(func() { s.nodes = append(s.nodes, n) })
	time.Sleep(17 * time.Millisecond) // Puts the nodes' rounds out of phase.
	return n
}

func (s *simulation) startNodes(limit int, rates ...float64) {
	for _, perSecond := range rates {
		s.startNode(limit, perSecond)
	}
}

func (s *simulation) runLocked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// measure returns the peak and the mean of the requests in the service.
func (s *simulation) measure(duration time.Duration) (peak int, mean float64) {
	s.runLocked(func() { s.peak, s.busyTime = 0, 0 })
	time.Sleep(duration)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.peak, s.busyTime.Seconds() / duration.Seconds()
}

func (s *simulation) getPermits() (permits []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, n := range s.nodes {
		permits = append(permits, n.share.GetPermits(n.limit))
	}
	return permits
}

func (n *simulatedNode) setName(name string) {
	n.syncer.SetTopics(map[string]quotasync.Topic{quotasync.PoolPrefix + name: n.topic})
}

func (n *simulatedNode) setLimit(limit int) {
	n.simulation.runLocked(func() { n.limit = limit; n.dispatch() })
}

func (n *simulatedNode) setLoad(l load) { n.simulation.runLocked(func() { n.load = l }) }

// kill stops the node. Its requests in flight continue in the service.
func (n *simulatedNode) kill() {
	n.stop()
	n.simulation.runLocked(func() { n.load, n.usage.Waiting = load{}, [quota.PriorityLevels]int{} })
}

func (n *simulatedNode) addRequest() {
	level := n.load.level
	n.usage.Arrived[level]++
	n.usage.Tenants = append(n.usage.Tenants, quota.TenantArrivals{Level: level, Tenant: n.load.tenant, Count: 1})
	n.usage.Waiting[level] = min(n.usage.Waiting[level]+1, maxWaiting)
	n.dispatch()
}

func (n *simulatedNode) dispatch() {
	s := n.simulation
	for level := range n.usage.Waiting {
		for n.usage.Waiting[level] > 0 && n.usage.InUse < n.share.GetPermits(n.limit) && s.t.Context().Err() == nil {
			n.usage.Waiting[level]--
			n.usage.InUse++
			s.inService++
			s.peak = max(s.peak, s.inService)
			time.AfterFunc(time.Duration(float64(s.serviceTime)*(0.75+s.random.Float64()/2)), n.finishRequest)
		}
	}
}

func (n *simulatedNode) finishRequest() {
	n.simulation.runLocked(func() {
		n.usage.InUse--
		n.usage.Released++
		n.servedCount++
		n.simulation.inService--
		n.dispatch()
	})
}

func (n *simulatedNode) GetLimit() (limit int) {
	n.simulation.runLocked(func() { limit = n.limit })
	return limit
}

func (n *simulatedNode) TakeUsage() (usage quota.Usage) {
	n.simulation.runLocked(func() { usage, n.usage.Tenants = n.usage, nil })
	return usage
}

func (n *simulatedNode) SetShare(share quota.Share) {
	n.simulation.runLocked(func() { n.share = share; n.dispatch() })
}
