package quota

import (
	"cmp"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

const (
	// outageDrainDelay is the time for which a node without permits waits, in an
	// outage, for the others to drain to their OutagePermits.
	outageDrainDelay = 3 * time.Second
	// firstPlanTimeout is the time after which a node that reaches Redis but gets no
	// plan acts as in an outage. It exceeds the longest failover of a leader.
	firstPlanTimeout = 8 * time.Second
	// assumedNodeCount is the size of the cluster for a node that has never seen it.
	assumedNodeCount = 3
)

// A ClusterView is what a node last knew of the cluster.
type ClusterView struct {
	IsUnreachable bool // The latest exchange with Redis failed.
	NodeCount     int  // 0 if unknown.
	NodeIndex     int
}

// GetNodeCount returns NodeCount, or an assumption if that is unknown.
func (v ClusterView) GetNodeCount() int { return cmp.Or(v.NodeCount, assumedNodeCount) }

// A Holder keeps one pool within the share that the leader has granted, and
// chooses its share while no plan can arrive. It is not safe for concurrent use.
type Holder struct {
	pool      Pool
	demand    Demand
	updatedAt monotime.Instant // 0 while the limit is not fixed.

	share        Share // In force.
	plan         LimitPlan
	limitAtPlan  int              // The pool's limit when plan arrived.
	pendingSince monotime.Instant // When a fixed limit began to wait for its first plan, or 0.
	// The first and the latest time at which Redis was unreachable since plan arrived, or 0.
	outageSince, outageUntil monotime.Instant
}

// NewHolder returns a holder that has not touched the pool.
func NewHolder(pool Pool) *Holder { return &Holder{pool: pool} }

// Update samples the pool, sets its share, and returns its report. The first call
// leaves the pool without permits.
func (h *Holder) Update(now monotime.Instant, view ClusterView) LimitReport {
	limit := h.pool.GetLimit()
	h.pendingSince = cmp.Or(h.pendingSince, now)
	if limit == 0 || h.plan.Limit > 0 {
		h.pendingSince = 0
	}
	if view.IsUnreachable || h.pendingSince != 0 && now.Sub(h.pendingSince) > firstPlanTimeout {
		h.outageSince, h.outageUntil = cmp.Or(h.outageSince, now), now
	}
	if h.outageSince != 0 {
		h.setShare(h.getOutageShare(limit, view))
	} else if h.share == (Share{}) {
		h.setShare(Share{Nodes: 1})
	}
	report := LimitReport{Limit: limit, Permits: h.share.Permits, UsablePermits: h.share.GetPermits(limit)}
	if limit == 0 {
		h.demand, h.updatedAt = Demand{}, 0
		return report
	}
	usage := h.pool.TakeUsage()
	report.InUse, report.Claims = usage.InUse, h.demand.Update(now.Sub(cmp.Or(h.updatedAt, now)), usage)
	for _, waiting := range usage.Waiting {
		report.Waiting += waiting
	}
	h.updatedAt = now
	return report
}

// ApplyPlan puts a plan in force.
func (h *Holder) ApplyPlan(plan LimitPlan, isLeader bool) {
	h.plan, h.limitAtPlan, h.outageSince = plan, max(h.pool.GetLimit(), plan.Limit), 0
	h.setShare(Share{Permits: plan.Permits, Limit: plan.Limit, Nodes: max(plan.Nodes, 1), Rank: plan.Rank, Leading: isLeader})
}

func (h *Holder) getOutageShare(limit int, view ClusterView) Share {
	if h.plan.Limit == 0 { // Nothing was granted, so all nodes take even shares.
		nodes := view.GetNodeCount()
		return Share{Permits: (limit + nodes - 1 - view.NodeIndex) / nodes, Limit: limit, Nodes: nodes, Rank: view.NodeIndex}
	}
	share := Share{Permits: h.plan.OutagePermits, Limit: h.plan.Limit, Nodes: h.plan.Nodes, Rank: h.plan.Rank}
	if h.outageUntil.Sub(h.outageSince) < outageDrainDelay {
		share.Permits = min(share.Permits, h.plan.Permits)
	}
	if limit > h.limitAtPlan { // Share.GetPermits handles a lower limit.
		share.Permits, share.Limit = share.Permits*limit/h.limitAtPlan, share.Limit*limit/h.limitAtPlan
	}
	return share
}

func (h *Holder) setShare(share Share) {
	if share != h.share {
		h.share = share
		h.pool.SetShare(share)
	}
}
