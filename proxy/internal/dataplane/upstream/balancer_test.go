package upstream

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/upstream/health"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

func (f fixture) countPicks(now monotime.Instant, n int) map[*server]int {
	counts := map[*server]int{}
	for range n {
		counts[f.balancer.Pick(now, nil)]++
	}
	return counts
}

func TestBalancer_PicksLeastLoadedAndRotatesTies(t *testing.T) {
	u := newUndialedFixture(t, "", 3)
	a, b, c := u.servers[0], u.servers[1], u.servers[2]
	assert.Equal(t, map[*server]int{a: 10, b: 10, c: 10}, u.countPicks(monotime.Now(), 30))
	for _, s := range []*server{a, a, b, c, c, c} {
		s.BeginAttempt(monotime.Now())
	}

	assert.Equal(t, map[*server]int{b: 30}, u.countPicks(monotime.Now(), 30))
}

func TestBalancer_AppliesSlowStartToAddedServer(t *testing.T) {
	u := newUndialedFixture(t, "", 1)
	u.Configure(parseSettings(t, "slow_start = '1h'", makeLoopbackAddresses(2)...))
	added, now := u.servers[1], monotime.Now()
	assert.Equal(t, health.Warming, u.Status().Servers[1].State)
	for elapsed, expectedShare := range map[time.Duration]float64{0: 0.05, 30 * time.Minute: 0.25, time.Hour: 0.5} {
		assert.InDelta(t, expectedShare, float64(u.countPicks(now.Add(elapsed), 20000)[added])/20000, 0.03, "idle, after %v", elapsed)
	}
	for range 1100 {
		u.balancer.Pick(now, nil).BeginAttempt(now)
	}
	assert.InDelta(t, 100, added.GetLoad(), 30, "a tenth of the other's load")
}
