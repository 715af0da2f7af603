package quotasync

import (
	"encoding/json"

	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/quota"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// PoolPrefix begins the name of every topic that JoinPool returns.
const PoolPrefix = "fixed:"

type poolTopic struct {
	holder           *quota.Holder
	report, lastSent quota.LimitReport
}

// JoinPool returns the topic of a fixed limit. From Syncer.SetTopics on, the pool
// has only the permits that the cluster has granted.
func JoinPool(pool quota.Pool) Topic { return &poolTopic{holder: quota.NewHolder(pool)} }

func (t *poolTopic) poll(now monotime.Instant, view quota.ClusterView) bool {
	t.report = t.holder.Update(now, view)
	hasDemand := len(t.report.Claims)+len(t.lastSent.Claims)+t.report.InUse+t.lastSent.InUse > 0
	return hasDemand || t.report.Limit != t.lastSent.Limit || t.report.Permits != t.lastSent.Permits
}

func (*poolTopic) isReportDue(monotime.Instant) bool { return true }

func (t *poolTopic) buildReport(monotime.Instant) json.RawMessage {
	t.lastSent = t.report
	return encodeJSON(t.report)
}

func (t *poolTopic) applyPlan(_ monotime.Instant, encoded json.RawMessage, isLeader bool) {
	if plan, ok := decodeJSON[quota.LimitPlan](encoded); ok {
		t.holder.ApplyPlan(plan, isLeader)
	}
}

type poolPlanner struct{ allocator quota.Allocator }

func (p *poolPlanner) buildPlans(now monotime.Instant, participants map[string]*participant) map[string]json.RawMessage {
	nodes := map[string]quota.LimitNode{}
	for id, report := range decodeReports[quota.LimitReport](participants) {
		node := quota.LimitNode{LimitReport: report, IsUnmanaged: participants[id].isLegacy}
		if plan, ok := decodeJSON[quota.LimitPlan](participants[id].lastPlan); ok {
			node.LastPlan = &plan
		}
		nodes[id] = node
	}
	return encodePlans(p.allocator.BuildPlans(now, nodes))
}
