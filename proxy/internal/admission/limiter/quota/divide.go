package quota

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// headroomFactor is how much more than its claim a claimant gets if it can be
// satisfied, since permits that are always in use cause a long queue.
const headroomFactor = 1.25

// Divide returns each node's share of limit, given each node's claims. Permits go
// where one wait queue would send them: by priority, then to the unnamed tenants,
// then evenly to the named ones. Unclaimed permits are spread over all nodes. Each
// node with a claim gets at least one permit if there are enough. The shares add
// up to limit.
func Divide(limit int, nodes [][]Claim) []int {
	return roundShares(limit, divideExactly(limit, nodes), make([]float64, len(nodes)))
}

func divideExactly(limit int, nodes [][]Claim) []float64 {
	requested := map[claimant]float64{}
	for _, claims := range nodes {
		for _, c := range claims {
			requested[claimant{c.Level, c.Tenant}] += headroomFactor * max(c.Permits, 0)
		}
	}
	granted, spare := grantClaims(float64(limit), requested)
	shares, hasClaim := make([]float64, len(nodes)), make([]bool, len(nodes))
	for i, claims := range nodes {
		for _, c := range claims {
			if key := (claimant{c.Level, c.Tenant}); c.Permits > 0 {
				shares[i] += granted[key] * headroomFactor * c.Permits / requested[key]
				hasClaim[i] = true
			}
		}
	}
	totalWeight := float64(limit) - spare + float64(len(nodes))
	for i, share := range shares {
		shares[i] += spare * (share + 1) / totalWeight
	}
	raiseToMinimum(shares, hasClaim, float64(limit))
	return shares
}

func grantClaims(permits float64, requested map[claimant]float64) (granted map[claimant]float64, spare float64) {
	order := slices.SortedFunc(maps.Keys(requested), func(a, b claimant) int {
		return cmp.Or(cmp.Compare(a.level, b.level), cmp.Compare(min(a.tenant, 1), min(b.tenant, 1)),
			cmp.Compare(requested[a], requested[b]), cmp.Compare(a.tenant, b.tenant))
	})
	remainingByLevel := map[int]float64{}
	for _, key := range order {
		remainingByLevel[key.level]++
	}
	granted = map[claimant]float64{}
	for _, key := range order {
		fairShare := permits
		if key.tenant != 0 {
			fairShare /= remainingByLevel[key.level]
		}
		granted[key] = min(requested[key], fairShare)
		permits -= granted[key]
		remainingByLevel[key.level]--
	}
	return granted, permits
}

// raiseToMinimum gives each node with a claim one permit, or an even part of a
// limit that is too small for that. The others are reduced in proportion to their excess.
func raiseToMinimum(shares []float64, hasClaim []bool, limit float64) {
	claimantCount := 0.0
	for _, claimed := range hasClaim {
		if claimed {
			claimantCount++
		}
	}
	minimums, totalMinimum, totalExcess := make([]float64, len(shares)), 0.0, 0.0
	for i, share := range shares {
		if hasClaim[i] {
			minimums[i] = min(1, limit/claimantCount)
		}
		totalMinimum += minimums[i]
		totalExcess += max(share-minimums[i], 0)
	}
	for i, share := range shares {
		shares[i] = minimums[i]
		if share > minimums[i] {
			shares[i] += (share - minimums[i]) * max(limit-totalMinimum, 0) / totalExcess
		}
	}
}

// roundShares rounds shares that add up to total by the largest remainder method,
// with a bias added to each remainder that is not 0.
func roundShares(total int, shares, biases []float64) []int {
	const roundingError = 1e-9
	rounded, scores, order := make([]int, len(shares)), make([]float64, len(shares)), make([]int, len(shares))
	for i, share := range shares {
		rounded[i], scores[i], order[i] = int(share+roundingError), math.Inf(-1), i
		if remainder := share - float64(rounded[i]); remainder > roundingError {
			scores[i] = remainder + biases[i]
		}
		total -= rounded[i]
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
	for _, i := range order[:min(total, len(order))] {
		rounded[i]++
	}
	return rounded
}
