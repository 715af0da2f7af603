package ratelimit

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/quota"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

const (
	shardCount         = 64
	maxBucketsPerShard = 4096
	evictionSampleSize = 16
)

// Buckets is a bounded set of token buckets. It is safe for concurrent use.
type Buckets struct {
	commonRate      atomic.Pointer[Rate] // Nil if each bucket has its own rate.
	maxSharedCount  int                  // The most buckets in a report.
	outageNodeCount atomic.Int64         // The cluster size while no plans arrive, and otherwise 0.
	shards          [shardCount]shard
	hasNewRequests  atomic.Bool // A bucket was used since the last report.
	cluster         clusterState
}

type shard struct {
	mu        sync.Mutex
	buckets   map[uint64]bucket // Nil until the first bucket is stored.
	dirtyKeys []uint64          // The buckets used since the last report.
}

// NewQuotas returns buckets that each have the rate of their latest Charge.
func NewQuotas() *Buckets { return &Buckets{maxSharedCount: quota.MaxSharedQuotaBuckets} }

// A Charge asks for tokens of one bucket.
type Charge struct {
	Key  uint64
	Rate Rate
	Cost int64 // In tokens. Zero only reads the balance.
	// AllowsDebt deducts a cost that is not available, down to minus Rate.Burst.
	AllowsDebt bool
	IsDryRun   bool // The bucket does not change.
}

// A Balance is the state of a bucket after a Charge.
type Balance struct {
	Tokens float64 // Negative while the bucket is in debt.
	Demand float64 // The tokens requested per second on this node.
	// RetryAfter is 0 if the cost was available, and otherwise the time until it will be.
	RetryAfter time.Duration
}

// Charge deducts c.Cost from a bucket if that many tokens are available.
func (t *Buckets) Charge(now monotime.Instant, c Charge) Balance {
	s, outageNodeCount := &t.shards[c.Key%shardCount], int(t.outageNodeCount.Load())
	s.mu.Lock()
	defer s.mu.Unlock()
	b, _ := s.loadBucket(c.Key, now, c.Rate, outageNodeCount)
	retryAfter := b.takeTokens(c, outageNodeCount)
	if !c.IsDryRun && c.Cost > 0 {
		if !b.isDirty && len(s.dirtyKeys) < maxDirtyKeysPerShard {
			b.isDirty = true
			s.dirtyKeys = append(s.dirtyKeys, c.Key)
			t.hasNewRequests.Store(true)
		}
		s.storeBucket(c.Key, b)
	}
	return Balance{Tokens: b.tokens, Demand: b.demand, RetryAfter: retryAfter}
}

// loadBucket returns a copy of key's bucket refilled up to now, or a full bucket for an unknown
// key. A rate that is not zero replaces the bucket's own. The caller holds s.mu.
func (s *shard) loadBucket(key uint64, now monotime.Instant, rate Rate, outageNodeCount int) (b bucket, isKnown bool) {
	b, isKnown = s.buckets[key]
	if !isKnown {
		return bucket{rate: rate, tokens: rate.Burst, updatedAt: now}, false
	}
	if rate != (Rate{}) {
		b.rate = rate
	}
	if outageNodeCount > 0 {
		b.peerFraction, b.withheld = 0, 0 // The cost of a request accounts for the other nodes.
	}
	b.refill(now)
	return b, true
}

// storeBucket saves b. If that exceeds maxBucketsPerShard, it evicts the fullest bucket
// of a random sample, whose tenant gains the least from a reset. The caller holds s.mu.
func (s *shard) storeBucket(key uint64, b bucket) {
	if s.buckets == nil {
		s.buckets = map[uint64]bucket{}
	}
	s.buckets[key] = b
	if len(s.buckets) <= maxBucketsPerShard {
		return
	}
	var fullestKey uint64
	var minMissingTokens float64
	sampleCount := 0
	for candidateKey, candidate := range s.buckets { // Map iteration order is random.
		if candidateKey == key {
			continue
		}
		candidate.refill(b.updatedAt)
		if missing := candidate.rate.Burst - candidate.tokens; sampleCount == 0 || missing < minMissingTokens {
			fullestKey, minMissingTokens = candidateKey, missing
		}
		sampleCount++
		if sampleCount == evictionSampleSize {
			break
		}
	}
	delete(s.buckets, fullestKey)
}
