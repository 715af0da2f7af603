package quota

import (
	"cmp"
	"maps"
	"slices"
)

// The number of token buckets that a node reports, and that the leader sends to every node.
const (
	MaxSharedRateBuckets  = 128  // Of a rate gate.
	MaxSharedQuotaBuckets = 4096 // Of a plugin's quotas.
)

// A RateReport describes one node's busiest token buckets, by key.
type RateReport map[uint64]BucketReport

// A BucketReport describes one token bucket on one node.
type BucketReport struct {
	// Used counts the tokens spent since the bucket entered the report.
	Used   int64   `json:"used,omitempty"`
	Demand float32 `json:"demand,omitempty"` // Tokens requested per second.
	Tokens float32 `json:"tokens"`
	// PerSecond and Burst are 0 if all of the report's buckets have the configured rate.
	PerSecond float32 `json:"rate,omitempty"`
	Burst     float32 `json:"burst,omitempty"`
}

// SelectBusiest returns the count buckets with the highest demand relative to their rate. The result may be r itself.
func (r RateReport) SelectBusiest(count int) RateReport {
	if len(r) <= count {
		return r
	}
	type candidate struct {
		key  uint64
		load float32
	}
	candidates := make([]candidate, 0, len(r))
	for key, b := range r {
		candidates = append(candidates, candidate{key, b.Demand / cmp.Or(b.PerSecond, 1)})
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Or(cmp.Compare(b.load, a.load), cmp.Compare(a.key, b.key)) })
	busiest := make(RateReport, count)
	for _, c := range candidates[:count] {
		busiest[c.key] = r[c.key]
	}
	return busiest
}

// A RatePlan holds, for one node, the other nodes' use since its previous plan.
type RatePlan struct {
	Nodes int `json:"nodes"`
	// IsFirst is set if the other nodes' use before this plan is unknown.
	IsFirst bool                  `json:"first,omitempty"`
	Buckets map[uint64]BucketPlan `json:"buckets,omitempty"`
}

// A BucketPlan has the sums of the other nodes' reports of one bucket.
type BucketPlan struct {
	Used   int64   `json:"used,omitempty"` // Since the previous plan.
	Demand float32 `json:"demand,omitempty"`
	// Drift is the mean of all reported balances minus this node's. The drifts of all nodes add
	// up to 0, so correcting them creates no tokens, however old the reports are.
	Drift float32 `json:"drift,omitempty"`
	// Peers replaces Drift if this node has not reported the bucket. It has the mean balance and the rate.
	Peers *BucketReport `json:"peers,omitempty"`
	// TotalDemand includes this node's. It is 0 unless all nodes get this bucket.
	TotalDemand float32 `json:"total_demand,omitempty"`
}

// GetOutageFraction returns the part of a rate that this node may use while it gets
// no plans. The parts of all nodes add up to 1: each has its demand, and an even
// part of a reserve for traffic that moves.
func (b BucketPlan) GetOutageFraction(perSecond float64, nodeCount int) float64 {
	const minReserve = 5 // Requests a second. A lower demand is mostly noise.
	total, own := float64(b.TotalDemand), float64(max(b.TotalDemand-b.Demand, 0))
	reserve := max(perSecond-total, total/4, minReserve)
	return (own + reserve/float64(nodeCount)) / (total + reserve)
}

// A RatePlanner sums the reports of one rate, on the leader.
type RatePlanner struct {
	MaxSharedCount int // The number of buckets that every node gets.
	previous       map[string]RateReport
}

// BuildPlans returns a plan for each node, with that node's buckets and the
// cluster's busiest, so its size does not depend on the number of nodes.
func (p *RatePlanner) BuildPlans(reports map[string]RateReport) map[string]RatePlan {
	totals := p.sumReports(reports)
	busiest := totals.SelectBusiest(p.MaxSharedCount)
	plans := make(map[string]RatePlan, len(reports))
	for node, report := range reports {
		_, isKnown := p.previous[node]
		plan := RatePlan{Nodes: len(reports), IsFirst: !isKnown, Buckets: make(map[uint64]BucketPlan, len(busiest))}
		for key, own := range report {
			total := totals[key]
			plan.Buckets[key] = BucketPlan{
				Used: total.Used - p.getNewUse(node, key, own), Demand: max(total.Demand-own.Demand, 0),
				Drift: total.Tokens - own.Tokens, TotalDemand: busiest[key].Demand,
			}
		}
		for key, total := range busiest {
			if _, isReported := report[key]; !isReported {
				peers := &BucketReport{Tokens: total.Tokens, PerSecond: total.PerSecond, Burst: total.Burst}
				plan.Buckets[key] = BucketPlan{Used: total.Used, Demand: total.Demand, Peers: peers, TotalDemand: total.Demand}
			}
		}
		plans[node] = plan
	}
	p.previous = maps.Clone(reports)
	return plans
}

// sumReports returns, for each bucket, all nodes' use since the previous plan, their total
// demand, their mean balance and their highest rate.
func (p *RatePlanner) sumReports(reports map[string]RateReport) RateReport {
	totals, replicaCounts := RateReport{}, map[uint64]float32{}
	for node, report := range reports {
		for key, b := range report {
			replicaCounts[key]++
			total := totals[key]
			total.Used += p.getNewUse(node, key, b)
			total.Demand += b.Demand
			total.Tokens += (b.Tokens - total.Tokens) / replicaCounts[key]
			total.PerSecond, total.Burst = max(total.PerSecond, b.PerSecond), max(total.Burst, b.Burst)
			totals[key] = total
		}
	}
	return totals
}

// getNewUse returns the tokens that a node has spent since the previous plan.
func (p *RatePlanner) getNewUse(node string, key uint64, b BucketReport) int64 {
	previous, isKnown := p.previous[node]
	switch {
	case !isKnown:
		return 0
	case b.Used < previous[key].Used: // The bucket left the report and entered it again.
		return b.Used
	}
	return b.Used - previous[key].Used
}
