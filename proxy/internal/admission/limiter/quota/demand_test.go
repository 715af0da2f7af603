package quota_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/quota"
)

const round = 50 * time.Millisecond

// runOverload offers 20 requests a second to a 2 s service through the given
// permits, whose requests all end at once, and returns the claim of every round.
func runOverload(demand *quota.Demand, usage *quota.Usage, permits int) (claims []float64) {
	usage.InUse = permits
	for i := 1; i <= 1200; i++ {
		usage.Arrived[2]++
		if i%40 == 0 {
			usage.Released += int64(permits)
		}
		claims = append(claims, demand.Update(round, *usage)[0].Permits)
	}
	return claims
}

func TestDemand_IsSteadyAndIndependentOfShare(t *testing.T) {
	for _, permits := range []int{1, 4, 12} {
		for _, claim := range runOverload(&quota.Demand{}, &quota.Usage{}, permits)[600:] {
			require.InEpsilon(t, 40, claim, 0.15, "with %d permits", permits)
		}
	}
}

func TestDemand_EndsSoonAfterTraffic(t *testing.T) {
	var demand quota.Demand
	var usage quota.Usage
	runOverload(&demand, &usage, 4)
	usage.InUse, usage.Released = 0, usage.Released+4
	for range 4 * time.Second / round {
		demand.Update(round, usage)
	}
	assert.Empty(t, demand.Update(round, usage))
}

func TestDemand_NodeWithoutPermitsClaimsItsWaiters(t *testing.T) {
	usage := quota.Usage{Waiting: [quota.PriorityLevels]int{1: 5}, Arrived: [quota.PriorityLevels]int64{1: 5}}
	assert.Equal(t, []quota.Claim{{Level: 1, Permits: 5}}, new(quota.Demand).Update(round, usage))
}
