package quota

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"
)

const (
	// Arrival rates are averaged over holdTimesPerWindow hold times, within these
	// bounds in seconds, so that a slow service's shares outlast its requests.
	minWindow, maxWindow = 0.5, 30.0
	holdTimesPerWindow   = 3
	// The hold time is averaged over at least this many seconds, and requests.
	holdWindow, holdSampleCount = 2.0, 64
	// maxSampleGap is the longest interval, in seconds, across which the permits in
	// use are interpolated.
	maxSampleGap = 1.0
	// maxClaimedTenants is the number of tenants that get claims of their own.
	maxClaimedTenants = 16
	// minRequestCount is the decaying number of requests in a window below which a
	// claimant is idle.
	minRequestCount = 0.01
	// minClaim is the claim of a node whose requests are too short to be sampled.
	minClaim = 0.01
)

// A Claim is the permits that one tenant, or all unnamed tenants together, would
// use on one node at one priority level.
type Claim struct {
	Level   int     `json:"rank"`
	Tenant  uint64  `json:"tenant,omitempty"` // 0 for the unnamed tenants.
	Permits float64 `json:"permits"`
}

type claimant struct {
	level  int
	tenant uint64
}

// Demand estimates the permits that a node would use without a limit, by Little's
// law: the arrival rate times the time for which a permit is held. Neither factor
// depends on the node's present share, so shares do not oscillate. The zero value
// is ready to use.
type Demand struct {
	previous    Usage
	levelRates  [PriorityLevels]float64 // Requests a second.
	tenantRates map[claimant]float64

	// Decaying sums, whose ratio is the hold time.
	heldSeconds, heldCount float64
	// Averages over minWindow, which show quickly that traffic has stopped.
	recentRate, recentPeak float64
}

// Update takes a snapshot made elapsed after the previous one, and returns the
// node's claims in order of level and tenant. An idle node has none.
func (d *Demand) Update(elapsed time.Duration, u Usage) []Claim {
	if seconds := elapsed.Seconds(); seconds > 0 {
		d.updateHoldTime(seconds, u)
		d.updateRates(seconds, u)
		d.updateTenantRates(seconds, u.Tenants)
	}
	d.previous, d.previous.Tenants = u, nil
	return d.buildClaims(u)
}

// updateHoldTime counts a request half when it starts and half when it ends, which
// gives an estimate before the first response of a slow service.
func (d *Demand) updateHoldTime(seconds float64, u Usage) {
	if seconds > maxSampleGap {
		return
	}
	count := max(float64(u.Released-d.previous.Released)+float64(u.InUse-d.previous.InUse)/2, 0)
	sampleCount := max(holdSampleCount, holdTimesPerWindow*float64(u.InUse))
	decay := math.Exp(-min(seconds/holdWindow, count/sampleCount))
	d.heldSeconds = d.heldSeconds*decay + seconds*float64(u.InUse+d.previous.InUse)/2
	d.heldCount = d.heldCount*decay + count
}

// getHoldTime returns the mean time in seconds for which a permit is held.
func (d *Demand) getHoldTime() float64 { return d.heldSeconds / max(d.heldCount, 0.5) }

func (d *Demand) getWindow() float64 {
	return min(max(holdTimesPerWindow*d.getHoldTime(), minWindow), maxWindow)
}

func (d *Demand) updateRates(seconds float64, u Usage) {
	decay, totalRate := math.Exp(-seconds/d.getWindow()), 0.0
	for level, arrived := range u.Arrived {
		rate := float64(max(arrived-d.previous.Arrived[level], 0)) / seconds
		d.levelRates[level] = d.levelRates[level]*decay + rate*(1-decay)
		totalRate += rate
	}
	decay = math.Exp(-seconds / minWindow)
	d.recentRate = d.recentRate*decay + totalRate*(1-decay)
	d.recentPeak *= decay
}

func (d *Demand) updateTenantRates(seconds float64, arrivals []TenantArrivals) {
	if d.tenantRates == nil {
		d.tenantRates = map[claimant]float64{}
	}
	window := d.getWindow()
	decay := math.Exp(-seconds / window)
	for key := range d.tenantRates {
		d.tenantRates[key] *= decay
	}
	for _, a := range arrivals {
		if a.Tenant != 0 {
			d.tenantRates[claimant{a.Level, a.Tenant}] += float64(a.Count) / seconds * (1 - decay)
		}
	}
	for index, key := range d.sortTenants() {
		if index >= maxClaimedTenants || d.tenantRates[key]*window < minRequestCount {
			delete(d.tenantRates, key)
		}
	}
}

// sortTenants returns the tenants in descending order of rate.
func (d *Demand) sortTenants() []claimant {
	return slices.SortedFunc(maps.Keys(d.tenantRates), func(a, b claimant) int {
		return cmp.Or(cmp.Compare(d.tenantRates[b], d.tenantRates[a]), cmp.Compare(a.tenant, b.tenant), a.level-b.level)
	})
}

func (d *Demand) buildClaims(u Usage) []Claim {
	// Waiters count as arrivals, or a fixed number of clients could never claim more
	// permits than they have.
	var requestCounts [PriorityLevels]float64
	window, totalCount, waitingCount := d.getWindow(), 0.0, 0
	for level, waiting := range u.Waiting {
		if count := d.levelRates[level]*window + float64(waiting)/2; count >= minRequestCount {
			requestCounts[level] = count
		}
		totalCount += requestCounts[level]
		waitingCount += waiting
	}
	d.recentPeak = max(d.recentPeak, float64(u.InUse+waitingCount))
	holdTime := d.getHoldTime()
	permits := min(totalCount/window*holdTime, d.recentPeak+2*d.recentRate*holdTime)
	if d.heldCount == 0 {
		permits = d.recentPeak // The node has never had a permit to time.
	}
	permits = max(permits, float64(min(waitingCount, 1)), minClaim)
	switch {
	case totalCount == 0 && u.InUse > 0:
		return []Claim{{Permits: float64(u.InUse)}} // Long requests, whose permits cannot be revoked.
	case totalCount == 0 || max(d.recentPeak, d.recentRate*minWindow) < minRequestCount:
		return nil
	}
	var levelPermits [PriorityLevels]float64
	for level, count := range requestCounts {
		levelPermits[level] = permits * count / totalCount
	}
	return d.splitByTenant(levelPermits)
}

// splitByTenant splits each level's permits in proportion to the arrival rates.
func (d *Demand) splitByTenant(levelPermits [PriorityLevels]float64) (claims []Claim) {
	unnamedPermits := levelPermits
	for _, key := range d.sortTenants() {
		rate := d.tenantRates[key]
		permits := min(levelPermits[key.level]*rate/max(d.levelRates[key.level], rate), unnamedPermits[key.level])
		claims = append(claims, Claim{key.level, key.tenant, permits})
		unnamedPermits[key.level] -= permits
	}
	for level, permits := range unnamedPermits {
		claims = append(claims, Claim{Level: level, Permits: permits})
	}
	for i := range claims {
		claims[i].Permits = math.Round(claims[i].Permits*1000) / 1000 // Shortens the JSON.
	}
	claims = slices.DeleteFunc(claims, func(c Claim) bool { return c.Permits <= 0 })
	slices.SortFunc(claims, func(a, b Claim) int { return cmp.Or(a.Level-b.Level, cmp.Compare(a.Tenant, b.Tenant)) })
	return claims
}
