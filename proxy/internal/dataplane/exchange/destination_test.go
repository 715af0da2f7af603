package exchange

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const sampleCount = 20_000

func newSplit(isSticky bool, shop, canary, eu int) *Split {
	return &Split{IsSticky: isSticky, Destinations: []Destination{
		{Name: "shop", Weight: shop}, {Name: "canary", Weight: canary}, {Name: "eu", Weight: eu}, {Name: "spare"},
	}}
}

func getDestinationName(split *Split, tenant int) string {
	return (&Exchange{Split: split, Tenant: []byte(strconv.Itoa(tenant))}).GetDestination().Name
}

func TestGetDestination_FollowsWeights(t *testing.T) {
	for _, isSticky := range []bool{false, true} {
		split, fractions := newSplit(isSticky, 70, 5, 25), map[string]float64{}
		for i := range sampleCount {
			tenant := 0
			if isSticky {
				tenant = i
			}
			fractions[getDestinationName(split, tenant)] += 1.0 / sampleCount
		}
		const tolerance = 0.02 // Six standard deviations.
		assert.InDeltaMapValues(t, map[string]float64{"shop": 0.7, "canary": 0.05, "eu": 0.25}, fractions, tolerance)
	}
}

func TestGetDestination_RaisedWeightOnlyAttractsTenants(t *testing.T) {
	before, after := newSplit(true, 70, 5, 25), newSplit(true, 70, 50, 25)
	for tenant := range sampleCount {
		require.Contains(t, []string{getDestinationName(before, tenant), "canary"}, getDestinationName(after, tenant))
	}
}

func TestGetDestination_IsStableUntilSet(t *testing.T) {
	ex := &Exchange{Split: newSplit(false, 1, 1, 1)}
	drawn := ex.GetDestination()
	for range 50 {
		require.Same(t, drawn, ex.GetDestination())
	}
	ex.SetDestination(ex.Split.Find([]byte("spare")))
	assert.Equal(t, "spare", ex.GetDestination().Name)
	assert.Nil(t, ex.Split.Find([]byte("other")))
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		ex.SetDestination(nil)
		ex.GetDestination()
	}))
}
