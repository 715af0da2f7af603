package quotasync

import (
	"encoding/json"

	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/quota"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// A Member is one node's part of something that the leader plans for all nodes.
// Reports and plans travel as JSON. A Syncer never calls it concurrently: IsActive
// every 50 ms, and the other methods as often while any node's member is active,
// and otherwise only when a node joins or leaves.
type Member[Report, Plan any] interface {
	// IsActive reports whether the member has had requests since its last report.
	IsActive() bool
	BuildReport(now monotime.Instant) Report
	// BuildPlans is called on the leader only, with the latest report of each node,
	// this one included. The keys identify nodes, and change when a node restarts.
	BuildPlans(now monotime.Instant, reports map[string]Report) map[string]Plan
	// ApplyPlan is called with each new plan for this node, and never while Redis is
	// unreachable.
	ApplyPlan(now monotime.Instant, plan Plan, isLeader bool)
}

// A Topic is this node's part of a shared limit, as a Syncer holds it.
type Topic interface {
	// poll is called once in every round, and reports whether the topic has changed
	// since its last report.
	poll(now monotime.Instant, view quota.ClusterView) (isActive bool)
	// isReportDue reports false in the rounds that a topic with large reports skips.
	isReportDue(now monotime.Instant) bool
	buildReport(now monotime.Instant) json.RawMessage
	applyPlan(now monotime.Instant, plan json.RawMessage, isLeader bool)
}

// A planner computes the plans of one topic on the leader.
type planner interface {
	// buildPlans returns plans by participant ID.
	buildPlans(now monotime.Instant, participants map[string]*participant) map[string]json.RawMessage
}

type memberTopic[Report, Plan any] struct{ member Member[Report, Plan] }

// Join returns the topic of a member. It gets plans only while the leader has a
// topic of the same name.
func Join[Report, Plan any](member Member[Report, Plan]) Topic {
	return &memberTopic[Report, Plan]{member}
}

func (t *memberTopic[Report, Plan]) poll(monotime.Instant, quota.ClusterView) bool {
	return t.member.IsActive()
}

func (*memberTopic[Report, Plan]) isReportDue(monotime.Instant) bool { return true }

func (t *memberTopic[Report, Plan]) buildReport(now monotime.Instant) json.RawMessage {
	return encodeJSON(t.member.BuildReport(now))
}

func (t *memberTopic[Report, Plan]) applyPlan(now monotime.Instant, encoded json.RawMessage, isLeader bool) {
	if plan, ok := decodeJSON[Plan](encoded); ok {
		t.member.ApplyPlan(now, plan, isLeader)
	}
}

func (t *memberTopic[Report, Plan]) buildPlans(now monotime.Instant, participants map[string]*participant) map[string]json.RawMessage {
	reports := decodeReports[Report](participants)
	if len(reports) == 0 {
		return nil
	}
	return encodePlans(t.member.BuildPlans(now, reports))
}

func decodeReports[Report any](participants map[string]*participant) map[string]Report {
	reports := make(map[string]Report, len(participants))
	for id, p := range participants {
		if report, ok := decodeJSON[Report](p.report); ok {
			reports[id] = report
		}
	}
	return reports
}

func encodePlans[Plan any](plans map[string]Plan) map[string]json.RawMessage {
	encoded := make(map[string]json.RawMessage, len(plans))
	for id, plan := range plans {
		encoded[id] = encodeJSON(plan)
	}
	return encoded
}
