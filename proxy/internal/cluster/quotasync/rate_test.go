//go:build !race

package quotasync_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/proxy/internal/admission/gate/ratelimit"
	"github.com/tidegate/tidegate/proxy/internal/cluster/quotasync"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// A quotaCluster is three nodes that share a plugin's quotas, in simulated time.
type quotaCluster struct {
	broker *memoryBroker
	nodes  []*ratelimit.Buckets
	random *rand.Rand
}

// A keyLoad is the Poisson arrivals of one key.
type keyLoad struct {
	rate             ratelimit.Rate
	offeredPerSecond float64
	// nodeWeights add up to 1. They rotate among the nodes by the key's index, and in each rotationPeriod unless that is 0.
	nodeWeights    [3]float64
	rotationPeriod time.Duration
}

func startQuotaCluster(t *testing.T) *quotaCluster {
	c := &quotaCluster{broker: newMemoryBroker(1), random: rand.New(rand.NewPCG(1, 2))}
	for i := range 3 {
		buckets, syncer := ratelimit.NewQuotas(), quotasync.NewSyncer(strconv.Itoa(i))
		syncer.SetTopics(map[string]quotasync.Topic{quotasync.QuotaPrefix + "plans": quotasync.JoinRate(buckets)})
		startSyncer(t, syncer, c.broker, c.broker)
		c.nodes = append(c.nodes, buckets)
		time.Sleep(17 * time.Millisecond) // Puts the nodes' rounds out of phase.
	}
	time.Sleep(3 * time.Second)
	return c
}

// offerLoads returns the number of requests that each key had admitted.
func (c *quotaCluster) offerLoads(loads []keyLoad, duration time.Duration) (admittedCounts []float64) {
	const step = 10 * time.Millisecond
	admittedCounts = make([]float64, len(loads))
	for range duration / step {
		now := monotime.Now()
		for key, load := range loads {
			for at := c.random.ExpFloat64(); at < load.offeredPerSecond*step.Seconds(); at += c.random.ExpFloat64() {
				charge := ratelimit.Charge{Key: uint64(key), Rate: load.rate, Cost: 1}
				if c.drawNode(now, key, load).Charge(now, charge).RetryAfter == 0 {
					admittedCounts[key]++
				}
			}
		}
		time.Sleep(step)
	}
	return admittedCounts
}

func (c *quotaCluster) drawNode(now monotime.Instant, key int, load keyLoad) *ratelimit.Buckets {
	index := key
	if load.rotationPeriod > 0 {
		index += int(time.Duration(now) / load.rotationPeriod)
	}
	draw := c.random.Float64()
	for _, weight := range load.nodeWeights[:2] {
		if draw < weight {
			break
		}
		draw -= weight
		index++
	}
	return c.nodes[index%len(c.nodes)]
}

// newSkewedLoads returns keys with a quota of 100 a second. They offer from 150 requests a
// second up to 5,150, by Zipf's law, and spread over the nodes in five ways.
func newSkewedLoads(keyCount int) (loads []keyLoad) {
	spreads := []keyLoad{
		{nodeWeights: [3]float64{0.7, 0.25, 0.05}}, {nodeWeights: [3]float64{0.98, 0.01, 0.01}}, {nodeWeights: [3]float64{1, 0, 0}},
		{nodeWeights: [3]float64{0.34, 0.33, 0.33}}, {nodeWeights: [3]float64{0.9, 0.1, 0}, rotationPeriod: 3 * time.Second},
	}
	for key := range keyCount {
		load := spreads[key%len(spreads)]
		load.rate, load.offeredPerSecond = ratelimit.Rate{PerSecond: 100, Burst: 100}, 150+5000/float64(key+1)
		loads = append(loads, load)
	}
	return loads
}

func TestQuotaSimulation_HoldsForEachOf1000Keys(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const duration = 15 * time.Second
		c, loads := startQuotaCluster(t), newSkewedLoads(1000)
		c.offerLoads(loads, 5*time.Second) // Spends the initial bursts.
		byteCount := make(chan int)
		go func() { byteCount <- c.broker.measureBytes(duration) }()
		counts := c.offerLoads(loads, duration)
		minRate, maxRate := slices.Min(counts)/duration.Seconds(), slices.Max(counts)/duration.Seconds()
		bytesPerSecond := float64(<-byteCount) / duration.Seconds()
		t.Logf("admitted from %.1f to %.1f requests a second for each key; messages of %.1f MB/s", minRate, maxRate, bytesPerSecond/1e6)
		assert.InEpsilon(t, 100, minRate, 0.05)
		assert.InEpsilon(t, 100, maxRate, 0.05)
		assert.Less(t, bytesPerSecond, 6e6)
	})
}

func TestQuotaSimulation_SpendsLongPeriodOnce(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		daily := ratelimit.Rate{PerSecond: 1000 / (24 * time.Hour).Seconds(), Burst: 1000}
		loads := []keyLoad{
			{rate: daily, offeredPerSecond: 50, nodeWeights: [3]float64{0.34, 0.33, 0.33}},
			{rate: daily, offeredPerSecond: 50, nodeWeights: [3]float64{0.7, 0.25, 0.05}},
			{rate: daily, offeredPerSecond: 50, nodeWeights: [3]float64{1, 0, 0}, rotationPeriod: 8 * time.Second},
		}
		for key, count := range startQuotaCluster(t).offerLoads(loads, time.Minute) {
			assert.InEpsilon(t, 1000, count, 0.02, "key %d", key)
		}
	})
}

func TestQuotaSimulation_AdmitsKeysBelowTheirRate(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		loads := newSkewedLoads(300) // Enough for pacing.
		for key := range loads {
			loads[key].offeredPerSecond = 70
		}
		c := startQuotaCluster(t)
		counts := c.offerLoads(loads, 10*time.Second)
		unlimited := &quotaCluster{nodes: c.nodes, random: rand.New(rand.NewPCG(1, 2))}
		for key := range loads {
			loads[key].rate = ratelimit.Rate{PerSecond: math.MaxInt32, Burst: math.MaxInt32}
		}
		assert.Equal(t, unlimited.offerLoads(loads, 10*time.Second), counts, "the same arrivals without a quota")
	})
}

func TestQuotaSimulation_HoldsWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c, loads := startQuotaCluster(t), newSkewedLoads(4)
		c.offerLoads(loads, 5*time.Second)
		c.broker.setFault(faultDown)
		for key, count := range c.offerLoads(loads, 20*time.Second) {
			assert.Less(t, count/20, 105.0, "key %d", key)
			assert.Greater(t, count/20, 80.0, "key %d, which may leave the other nodes' reserve unused", key)
		}
	})
}

func TestQuotaSimulation_BoundsTrafficUnderFloodOfKeys(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c, loads := startQuotaCluster(t), newSkewedLoads(20_000)
		for key := range loads[5:] {
			loads[5+key].offeredPerSecond = 1
		}
		c.offerLoads(loads, 3*time.Second)
		byteCount := make(chan int)
		go func() { byteCount <- c.broker.measureBytes(8 * time.Second) }()
		counts := c.offerLoads(loads, 8*time.Second)
		bytesPerSecond := <-byteCount / 8
		assert.Less(t, bytesPerSecond, 6_000_000)
		assert.Less(t, slices.Max(counts)/8, 115.0, "the busy keys stay shared")
	})
}

func TestQuotaSimulation_CountsSmallQuotaExactly(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c, daily := startQuotaCluster(t), ratelimit.Rate{PerSecond: 30 / (24 * time.Hour).Seconds(), Burst: 30}
		for remaining := int64(30); remaining > 0; {
			cost := min(1+c.random.Int64N(3), remaining)
			remaining -= cost
			balance := c.nodes[c.random.IntN(len(c.nodes))].Charge(monotime.Now(), ratelimit.Charge{Rate: daily, Cost: cost})
			assert.Zero(t, balance.RetryAfter)
			assert.EqualValues(t, remaining, math.Floor(balance.Tokens+ratelimit.RoundingError))
			time.Sleep(time.Second)
		}
	})
}
