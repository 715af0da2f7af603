package quotasync

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/quota"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

const (
	// RatePrefix begins the name of a rate gate's topic; see JoinRate.
	RatePrefix = "rate:"
	// QuotaPrefix begins the name of the topic of a plugin's quotas.
	QuotaPrefix = "quota:"
	// bucketsPerRound bounds the mean traffic of a rate. Reports and plans with more
	// buckets are sent less often.
	bucketsPerRound = 256
	// ratePlanTimeout is the time for which a report may get no plan before a rate
	// acts as in an outage, as it must while a leader is replaced. Pacing extends it.
	ratePlanTimeout = time.Second
)

// A Rate is one node's copy of a set of token buckets. A Syncer never calls it
// concurrently.
type Rate interface {
	IsActive() bool
	BuildReport(now monotime.Instant) quota.RateReport
	ApplyPlan(now monotime.Instant, plan quota.RatePlan)
	// BeginOutage restricts the node to its part of the rate until the next plan.
	BeginOutage(nodeCount int)
}

type rateTopic struct {
	rate              Rate
	awaitingPlanSince monotime.Instant // The first active round after the latest plan, or 0.
	nextReportAt      monotime.Instant
	planDelay         time.Duration // The pacing delay that follows the latest plan.
}

// getPacingDelay returns the minimum time from a message with bucketCount buckets to the next.
// It ends half way between two rounds, so that timer jitter does not cost a round.
func getPacingDelay(bucketCount int) time.Duration {
	skippedRounds := (min(bucketCount, quota.MaxSharedQuotaBuckets) - 1) / bucketsPerRound
	if skippedRounds == 0 {
		return 0
	}
	return time.Duration(skippedRounds)*syncInterval + syncInterval/2
}

// JoinRate returns the topic of a rate.
func JoinRate(rate Rate) Topic { return &rateTopic{rate: rate} }

func (t *rateTopic) poll(now monotime.Instant, view quota.ClusterView) bool {
	isActive := t.rate.IsActive()
	if isActive {
		t.awaitingPlanSince = cmp.Or(t.awaitingPlanSince, now)
	}
	if view.IsUnreachable || t.awaitingPlanSince != 0 && now.Sub(t.awaitingPlanSince) > ratePlanTimeout+t.planDelay {
		t.rate.BeginOutage(view.GetNodeCount())
	}
	return isActive
}

func (t *rateTopic) isReportDue(now monotime.Instant) bool { return now >= t.nextReportAt }

func (t *rateTopic) buildReport(now monotime.Instant) json.RawMessage {
	report := t.rate.BuildReport(now)
	t.nextReportAt = now.Add(getPacingDelay(len(report)))
	return encodeJSON(report)
}

func (t *rateTopic) applyPlan(now monotime.Instant, encoded json.RawMessage, _ bool) {
	if plan, ok := decodeJSON[quota.RatePlan](encoded); ok {
		t.awaitingPlanSince = 0
		t.planDelay = getPacingDelay(len(plan.Buckets))
		t.rate.ApplyPlan(now, plan)
	}
}

type ratePlanner struct {
	planner    quota.RatePlanner
	nextPlanAt monotime.Instant
}

func (p *ratePlanner) buildPlans(now monotime.Instant, participants map[string]*participant) map[string]json.RawMessage {
	if now < p.nextPlanAt {
		return nil
	}
	plans := p.planner.BuildPlans(decodeReports[quota.RateReport](participants))
	for _, plan := range plans {
		p.nextPlanAt = max(p.nextPlanAt, now.Add(getPacingDelay(len(plan.Buckets))))
	}
	return encodePlans(plans)
}
