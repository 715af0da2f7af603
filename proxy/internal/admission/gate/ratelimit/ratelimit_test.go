package ratelimit_test

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/admission/gate/ratelimit"
	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/quota"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

func newPolicy(count float64, period time.Duration, per string) *ratelimit.Policy {
	return ratelimit.New(ratelimit.Options{PerSecond: count / period.Seconds(), Burst: count, IsPerTenant: per == "tenant"})
}

func newPlanner() *quota.RatePlanner {
	return &quota.RatePlanner{MaxSharedCount: quota.MaxSharedRateBuckets}
}

func newRequestAt(at time.Duration, route, tenant string) *exchange.Exchange {
	return &exchange.Exchange{Route: route, Tenant: []byte(tenant), ArrivedAt: monotime.Instant(time.Hour + at)}
}

func TestPolicy_RefusesUntilExactlyRetryAfter(t *testing.T) {
	policy := newPolicy(2, time.Minute, "tenant")
	require.Zero(t, policy.Decide(newRequestAt(0, "a", "ann")))
	require.Zero(t, policy.Decide(newRequestAt(0, "b", "ann")))
	assert.Zero(t, policy.Decide(newRequestAt(0, "a", "bob")))

	verdict := policy.Decide(newRequestAt(10*time.Second, "a", "ann"))
	assert.Equal(t, 429, verdict.Status)
	assert.InDelta(t, 20, verdict.RetryAfter.Seconds(), 0.001)
	assert.NotZero(t, policy.Decide(newRequestAt(10*time.Second+verdict.RetryAfter-time.Millisecond, "a", "ann")))
	assert.Zero(t, policy.Decide(newRequestAt(10*time.Second+verdict.RetryAfter, "a", "ann")))
}

func TestPolicy_KeysByRouteAndIgnoresDryRuns(t *testing.T) {
	policy, dryRun := newPolicy(1, time.Second, "route"), newRequestAt(0, "a", "")
	dryRun.DryRun = true
	assert.Zero(t, policy.Decide(dryRun))
	assert.Zero(t, policy.Decide(newRequestAt(0, "a", "ann")))
	assert.Equal(t, "route rate limit exceeded", policy.Decide(dryRun).Reason)
	assert.Zero(t, policy.Decide(newRequestAt(0, "b", "ann")))
	assert.Zero(t, testing.AllocsPerRun(100, func() { policy.Decide(dryRun) }))
}

func TestPolicy_EvictionKeepsEmptyBucket(t *testing.T) {
	policy, ex := newPolicy(2, time.Hour, "tenant"), newRequestAt(0, "", "")
	policy.Decide(newRequestAt(0, "", "ann"))
	policy.Decide(newRequestAt(0, "", "ann"))
	for i := range int64(280_000) {
		ex.Tenant = strconv.AppendInt(ex.Tenant[:0], i, 10)
		policy.Decide(ex)
	}
	assert.Equal(t, 429, policy.Decide(newRequestAt(0, "", "ann")).Status)
	assert.Len(t, policy.BuildReport(ex.ArrivedAt), 128)
}

// A rateScenario offers Poisson arrivals of one tenant to four nodes for 25 s.
type rateScenario struct {
	perSecond, offered float64
	getWeights         func(now time.Duration) []float64
	// No plans arrive from outageStart to outageEnd.
	outageStart, outageEnd time.Duration
	// reloadedPerSecond, unless 0, replaces perSecond when the outage begins.
	reloadedPerSecond float64
}

// drawIndex returns a random index into weights, which add up to 1.
func drawIndex(random *rand.Rand, weights []float64) int {
	remaining := random.Float64()
	for index, weight := range weights {
		if remaining -= weight; remaining <= 0 {
			return index
		}
	}
	return len(weights) - 1
}

// measureRate returns the requests admitted per second in the last 20 s.
func (s rateScenario) measureRate() float64 {
	nodes := map[string]*ratelimit.Policy{}
	for i := range 4 {
		nodes[strconv.Itoa(i)] = newPolicy(s.perSecond, time.Second, "tenant")
	}
	random, planner, admitted := rand.New(rand.NewPCG(1, 2)), newPlanner(), 0
	var plans map[string]quota.RatePlan // They arrive one round after their reports.
	for now, round := time.Duration(0), time.Duration(0); now < 25*time.Second; now += time.Duration(random.ExpFloat64() / s.offered * 1e9) {
		for ; round <= now; round += 50 * time.Millisecond {
			if s.outageStart <= round && round < s.outageEnd {
				planner, plans = newPlanner(), nil
				s.beginOutage(nodes)
				continue
			}
			instant, reports := newRequestAt(round, "", "").ArrivedAt, map[string]quota.RateReport{}
			for name, node := range nodes {
				if reports[name] = node.BuildReport(instant); plans != nil {
					node.ApplyPlan(instant, plans[name])
				}
			}
			plans = planner.BuildPlans(reports)
		}
		node := nodes[strconv.Itoa(drawIndex(random, s.getWeights(now)))]
		if node.Decide(newRequestAt(now, "", "ann")).Action == exchange.Admit && now >= 5*time.Second {
			admitted++
		}
	}
	return float64(admitted) / 20
}

func (s rateScenario) beginOutage(nodes map[string]*ratelimit.Policy) {
	for _, node := range nodes {
		node.BeginOutage(len(nodes))
		if s.reloadedPerSecond > 0 {
			node.Configure(ratelimit.Options{PerSecond: s.reloadedPerSecond, Burst: s.reloadedPerSecond})
		}
	}
}

func TestPolicy_NodesShareOneRate(t *testing.T) {
	const second, never = time.Second, time.Hour
	even := func(time.Duration) []float64 { return []float64{0.25, 0.25, 0.25, 0.25} }
	skewed := func(time.Duration) []float64 { return []float64{0.7, 0.2, 0.07, 0.03} }
	moving := func(now time.Duration) []float64 {
		weights := make([]float64, 4)
		weights[now/(3*second)%4] = 1
		return weights
	}
	spreading := func(now time.Duration) []float64 {
		if now < 4*second {
			return []float64{1, 0, 0, 0}
		}
		return even(now)
	}
	for name, c := range map[string]struct {
		scenario            rateScenario
		expected, tolerance float64
	}{
		"skewed":                          {rateScenario{1000, 3000, skewed, 0, 0, 0}, 1000, 0.01},
		"moving":                          {rateScenario{1000, 2000, moving, 0, 0, 0}, 1000, 0.02},
		"under the rate":                  {rateScenario{1000, 900, skewed, 0, 0, 0}, 900, 0.02},
		"slow":                            {rateScenario{10, 100, skewed, 0, 0, 0}, 10, 0.03},
		"outage":                          {rateScenario{1000, 3000, skewed, 4 * second, never, 0}, 1000, 0.03},
		"outage and recovery":             {rateScenario{1000, 3000, skewed, 8 * second, 15 * second, 0}, 1000, 0.03},
		"outage before the first request": {rateScenario{1000, 3000, even, 0, never, 0}, 1000, 0.01},
		"traffic spreads in an outage":    {rateScenario{1000, 5000, spreading, 4 * second, never, 0}, 1000, 0.03},
		"reload in an outage":             {rateScenario{1000, 3000, even, 4 * second, never, 100}, 100, 0.03},
	} {
		assert.InEpsilon(t, c.expected, c.scenario.measureRate(), c.tolerance, name)
	}
}

func TestPolicy_OutageDividesBurst(t *testing.T) {
	policy, admitted := newPolicy(90, time.Hour, "tenant"), 0
	policy.BeginOutage(3)
	for policy.Decide(newRequestAt(0, "", "ann")).Action == exchange.Admit {
		admitted++
	}
	assert.Equal(t, 30, admitted)
}

func TestPolicy_ConfigureKeepsSpentTokens(t *testing.T) {
	policy := newPolicy(1, time.Hour, "tenant")
	require.Zero(t, policy.Decide(newRequestAt(0, "", "ann")))
	policy.Configure(ratelimit.Options{PerSecond: 2 / time.Hour.Seconds(), Burst: 2})
	assert.InDelta(t, 1800, policy.Decide(newRequestAt(0, "", "ann")).RetryAfter.Seconds(), 0.001)
}
