package quota

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

const (
	// A node that has had less than its exact share earns credit, in permit-seconds,
	// which decays over creditWindow. A share that is rounded up stays so until
	// another node's remainder and credit exceed its own by roundingHysteresis.
	creditWindow       = time.Minute
	roundingHysteresis = 1.0
	// overridingBias outweighs any credit.
	overridingBias = 1e6
	// mismatchTimeout is the time after which an unmanaged node that keeps more than
	// its share is assumed to have a higher limit, and is no longer waited for.
	mismatchTimeout = 3 * time.Second
)

// A LimitReport is one node's state under a fixed limit.
type LimitReport struct {
	Limit   int `json:"limit,omitempty"`   // 0 while the node's limit is not fixed.
	Permits int `json:"permits,omitempty"` // The share in force, which acknowledges a plan.
	// UsablePermits is Permits under the node's present limit.
	UsablePermits int     `json:"usable_permits,omitempty"`
	InUse         int     `json:"in_use,omitempty"`
	Waiting       int     `json:"waiting,omitempty"`
	Claims        []Claim `json:"claims,omitempty"`
}

// A LimitPlan grants one node its share of a fixed limit. The zero plan grants nothing.
type LimitPlan struct {
	Permits int `json:"permits,omitempty"`
	// OutagePermits replaces Permits while Redis is unreachable. It is at least 1 if
	// the limit allows, since traffic may move to a node that was idle.
	OutagePermits int `json:"outage_permits,omitempty"`
	Limit         int `json:"limit,omitempty"`
	Nodes         int `json:"nodes,omitempty"`
	Rank          int `json:"rank,omitempty"`
}

// A LimitNode is what the leader knows of one node.
type LimitNode struct {
	LimitReport
	// LastPlan is the latest plan sent to the node in the leader's term, or nil.
	LastPlan *LimitPlan
	// IsUnmanaged marks a node that computes its own share from all nodes' claims.
	IsUnmanaged bool
}

// getHeldPermits returns the most requests that the node may have in the service
// before it receives another plan.
func (n LimitNode) getHeldPermits() int {
	held := max(n.Permits, n.InUse)
	if n.LastPlan != nil {
		held = max(held, n.LastPlan.Permits)
	}
	return held
}

// An Allocator grants shares of one fixed limit, on the leader. It raises a share
// only with permits that no node holds: a permit is free once its node has
// acknowledged a lower share and the request that used it has ended. The zero
// value is ready to use.
type Allocator struct {
	updatedAt monotime.Instant
	states    map[string]allocationState
}

type allocationState struct {
	target      int
	credit      float64
	excessSince monotime.Instant // When an unmanaged node began to exceed its target, or 0.
}

// BuildPlans returns a plan for each managed node. Nodes must have every node that
// may hold permits. If their limits differ, the lowest applies.
func (a *Allocator) BuildPlans(now monotime.Instant, nodes map[string]LimitNode) map[string]LimitPlan {
	limit, ids := findLimit(nodes)
	a.updateTargets(now, limit, ids, nodes)
	free := limit
	for id, node := range nodes {
		if since := a.states[id].excessSince; since != 0 && now.Sub(since) > mismatchTimeout {
			free -= a.states[id].target
		} else {
			free -= node.getHeldPermits()
		}
	}
	outageTargets, plans := a.getOutageTargets(limit, ids), map[string]LimitPlan{}
	for rank, id := range ids {
		if node := nodes[id]; !node.IsUnmanaged {
			held := node.getHeldPermits()
			permits := min(a.states[id].target, max(node.UsablePermits, held+free))
			free -= max(permits-held, 0)
			plans[id] = LimitPlan{
				Permits: permits, OutagePermits: min(max(permits, 1), outageTargets[rank]),
				Limit: limit, Nodes: len(ids), Rank: rank,
			}
		}
	}
	for id, node := range nodes {
		// One change is in flight at a time, so LastPlan bounds all unacknowledged plans.
		if node.LastPlan != nil && node.LastPlan.Permits != node.Permits {
			plans[id] = *node.LastPlan
		} else if node.Limit == 0 && !node.IsUnmanaged {
			plans[id] = LimitPlan{}
		}
	}
	return plans
}

// findLimit returns the lowest fixed limit, and the IDs of the nodes that share it,
// in order of Share.Rank.
func findLimit(nodes map[string]LimitNode) (limit int, ids []string) {
	for _, id := range slices.Sorted(maps.Keys(nodes)) {
		node := nodes[id]
		if node.Limit > 0 {
			limit = min(node.Limit, cmp.Or(limit, node.Limit))
		}
		if node.Limit > 0 || node.IsUnmanaged {
			ids = append(ids, id)
		}
	}
	slices.SortStableFunc(ids, func(a, b string) int { return min(len(nodes[b].Claims), 1) - min(len(nodes[a].Claims), 1) })
	return limit, ids
}

// updateTargets divides the limit. Credit rotates the permits that rounding leaves,
// so every node makes progress even with fewer permits than nodes.
func (a *Allocator) updateTargets(now monotime.Instant, limit int, ids []string, nodes map[string]LimitNode) {
	claims, biases := make([][]Claim, len(ids)), make([]float64, len(ids))
	for i, id := range ids {
		claims[i] = nodes[id].Claims
	}
	shares, states := divideExactly(limit, claims), make(map[string]allocationState, len(ids))
	elapsed := min(now.Sub(a.updatedAt), time.Second).Seconds()
	for i, id := range ids {
		state, node := a.states[id], nodes[id]
		deficit := min(max(shares[i]-float64(node.getHeldPermits()), -1), 1)
		state.credit = state.credit*math.Exp(-elapsed/creditWindow.Seconds()) + deficit*elapsed
		if len(node.Claims) == 0 {
			state.credit = 0 // Idle nodes keep their shares.
		}
		states[id], biases[i] = state, getRoundingBias(shares[i], node, state)
	}
	for i, target := range roundShares(limit, shares, biases) {
		state, node := states[ids[i]], nodes[ids[i]]
		state.target, state.excessSince = target, cmp.Or(state.excessSince, now)
		if !node.IsUnmanaged || float64(node.Permits) <= math.Ceil(shares[i])+1 {
			state.excessSince = 0
		}
		states[ids[i]] = state
	}
	a.updatedAt, a.states = now, states
}

// getRoundingBias returns a node's precedence for having its exact share rounded up.
func getRoundingBias(share float64, node LimitNode, state allocationState) float64 {
	if node.IsUnmanaged { // It has done its own rounding.
		return math.Copysign(2*overridingBias, float64(node.Permits)-share)
	}
	bias := state.credit
	if float64(state.target) > share {
		bias += roundingHysteresis
	}
	if share < 1 && node.InUse+node.Waiting > 0 { // Otherwise its requests would get no permit.
		bias += overridingBias
	}
	return bias
}

// getOutageTargets returns the targets after the largest have given one permit to
// each node that has none. With fewer permits than nodes they follow the rank and
// not the rotation, so that nodes agree even if they miss a plan.
func (a *Allocator) getOutageTargets(limit int, ids []string) []int {
	targets := make([]int, len(ids))
	if limit < len(ids) {
		copy(targets, slices.Repeat([]int{1}, limit))
		return targets
	}
	for i, id := range ids {
		targets[i] = a.states[id].target
	}
	for i, target := range targets {
		if target == 0 {
			targets[slices.Index(targets, slices.Max(targets))]--
			targets[i] = 1
		}
	}
	return targets
}
