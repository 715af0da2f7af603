package ratelimit

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/quota"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

const (
	// A report covers the busiest buckets among those in the previous report and up to
	// maxDirtyKeysPerShard more per shard, down to minReportedDemand tokens per second.
	maxDirtyKeysPerShard = 128
	minReportedDemand    = 0.1
)

// clusterState is owned by the goroutine that calls BuildReport and ApplyPlan.
type clusterState struct {
	lastReport quota.RateReport
	lastPlan   quota.RatePlan
}

// IsActive reports whether the next report would contain or remove any bucket.
func (t *Buckets) IsActive() bool { return t.hasNewRequests.Load() || len(t.cluster.lastReport) > 0 }

// BuildReport returns this node's use of its busiest buckets.
func (t *Buckets) BuildReport(now monotime.Instant) quota.RateReport {
	t.hasNewRequests.Store(false)
	keys := slices.Collect(maps.Keys(t.cluster.lastReport))
	for i := range t.shards {
		s := &t.shards[i]
		s.mu.Lock()
		keys = append(keys, s.dirtyKeys...)
		s.dirtyKeys = s.dirtyKeys[:0]
		s.mu.Unlock()
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)
	report, hasCommonRate := make(quota.RateReport, len(keys)), t.commonRate.Load() != nil
	for _, key := range keys {
		t.editBucket(key, now, Rate{}, func(b *bucket) {
			used := t.cluster.lastReport[key].Used + b.unreportedCount
			entry := quota.BucketReport{Used: used, Demand: float32(b.demand), Tokens: float32(b.tokens)}
			if !hasCommonRate {
				entry.PerSecond, entry.Burst = float32(b.rate.PerSecond), float32(b.rate.Burst)
			}
			if b.demand >= minReportedDemand {
				report[key] = entry
			}
			b.unreportedCount, b.isDirty = 0, false
		})
	}
	t.cluster.lastReport = report.SelectBusiest(t.maxSharedCount)
	return t.cluster.lastReport
}

// ApplyPlan deducts the other nodes' usage from this node's buckets, and ends an outage.
func (t *Buckets) ApplyPlan(now monotime.Instant, plan quota.RatePlan) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(plan.Buckets)), maps.Keys(t.cluster.lastPlan.Buckets))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		bucketPlan, peerRate := plan.Buckets[key], Rate{}
		if peers := bucketPlan.Peers; peers != nil {
			peerRate = Rate{PerSecond: float64(peers.PerSecond), Burst: float64(peers.Burst)}
		}
		t.editBucket(key, now, peerRate, func(b *bucket) {
			if plan.IsFirst {
				b.withheld = 0
			}
			b.applyPlan(bucketPlan, plan.Nodes)
		})
	}
	t.cluster.lastPlan = plan
	t.outageNodeCount.Store(0)
}

// BeginOutage restricts this node to its share of the rate until the next plan.
// nodeCount is the cluster size to assume if no plan has arrived yet.
func (t *Buckets) BeginOutage(nodeCount int) {
	t.outageNodeCount.Store(int64(cmp.Or(t.cluster.lastPlan.Nodes, nodeCount)))
}

// LeaveCluster gives this node the whole rate of each bucket. No other method of the cluster may run concurrently.
func (t *Buckets) LeaveCluster() { t.ApplyPlan(monotime.Now(), quota.RatePlan{}) }

// editBucket calls edit on key's bucket, refilled up to now, under the shard's lock. The common rate,
// or else rate, replaces the bucket's own. If both are missing, it skips a bucket that does not exist.
func (t *Buckets) editBucket(key uint64, now monotime.Instant, rate Rate, edit func(*bucket)) {
	if common := t.commonRate.Load(); common != nil {
		rate = *common
	}
	s := &t.shards[key%shardCount]
	s.mu.Lock()
	defer s.mu.Unlock()
	if b, isKnown := s.loadBucket(key, now, rate, int(t.outageNodeCount.Load())); isKnown || rate != (Rate{}) {
		edit(&b)
		s.storeBucket(key, b)
	}
}
