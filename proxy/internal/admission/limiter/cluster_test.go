package limiter

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/quota"
	"github.com/tidegate/tidegate/proxy/internal/platform/concurrency"
)

func TestBuildPlans_ConservesSumOfLimits(t *testing.T) {
	l := newTestLimiter(concurrency.Adaptive)
	rapid.Check(t, func(t *rapid.T) {
		reports, total := map[string]Report{}, 0.0
		for node := range rapid.IntRange(1, 5).Draw(t, "nodeCount") {
			var report Report
			keys := rapid.Permutation([]uint32{1, 2, 3, 4, 5, 6}).Draw(t, "keys")
			for i := range rapid.IntRange(0, 3).Draw(t, "groupCount") {
				g := GroupReport{Endpoints: keys[2*i : 2*i+2], Limit: rapid.Float64Range(0.5, 500).Draw(t, "limit")}
				for level := range rapid.IntRange(0, quota.PriorityLevels).Draw(t, "claimCount") {
					g.Claims = append(g.Claims, quota.Claim{Level: level, Permits: float64(rapid.IntRange(0, 8000).Draw(t, "claim")) / 8})
				}
				report.Groups, total = append(report.Groups, g), total+g.Limit
			}
			reports[fmt.Sprint(node)] = report
		}
		plans, transferSum := l.BuildPlans(0, reports), 0.0
		for node, report := range reports {
			require.InDelta(t, total, plans[node].Limit, 0.501)
			require.Len(t, plans[node].Transfers, len(report.Groups))
			for _, g := range report.Groups {
				transfer := plans[node].Transfers[g.Endpoints[0]]
				require.GreaterOrEqual(t, g.Limit+transfer, 0.0)
				transferSum += transfer
			}
		}
		require.InDelta(t, 0, transferSum, 1e-6)
	})
}

func TestBuildPlans_MovesPermitsToDemandAndIgnoresInvalidGroups(t *testing.T) {
	buildReport := func(limit, demand float64) Report {
		return Report{[]GroupReport{{Endpoints: []uint32{7}, Limit: limit, Claims: []quota.Claim{{Permits: demand}}}}}
	}
	plans := newTestLimiter(concurrency.Adaptive).BuildPlans(0, map[string]Report{
		"busy": buildReport(10, 90), "quiet": buildReport(10, 10),
		"negative": buildReport(-5, 1), "huge": buildReport(1e300, 1), "nan": buildReport(math.NaN(), 1),
	})
	assert.Equal(t, Plan{Nodes: 5, Limit: 20, Transfers: map[uint32]float64{7: 8}}, plans["busy"])
	assert.Equal(t, map[uint32]float64{7: -8}, plans["quiet"].Transfers)
	assert.Empty(t, plans["huge"].Transfers)
}

func TestLeaveCluster_ClearsStatus(t *testing.T) {
	l := newTestLimiter(concurrency.Adaptive)
	l.ApplyPlan(0, Plan{Nodes: 2, Limit: 20}, true)
	assert.Equal(t, &ClusterStatus{Limit: 20, Nodes: 2, Leading: true}, l.Status().Cluster)
	l.LeaveCluster()
	assert.Nil(t, l.Status().Cluster)
}
