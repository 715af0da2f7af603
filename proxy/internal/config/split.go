package config

import (
	"maps"
	"slices"

	"github.com/tidegate/tidegate/proxy/internal/config/decode"
)

// Bounds on a route's split. Each request that is drawn hashes the name of every upstream.
const maxSplitUpstreams, maxSplitWeight = 64, 1_000_000

// HasUpstream reports whether the route forwards requests, to its Upstream or its Split.
func (r *Route) HasUpstream() bool { return r.Upstream != "" || len(r.Split) > 0 }

// GetUpstreamWeights returns the weights of the route's upstreams, by name.
func (r *Route) GetUpstreamWeights() map[string]int {
	if r.Upstream != "" {
		return map[string]int{r.Upstream: 1}
	}
	return r.Split
}

func (r *Route) checkSplit(s section) {
	r.IsSplitSticky = s.Has("tenant")
	if !s.Has("split") {
		return
	}
	hasPositiveWeight := false
	for _, name := range slices.Sorted(maps.Keys(r.Split)) {
		key, weight := decode.JoinKey("split", name), r.Split[name]
		resolveReference(s, key, "upstream", name, s.cfg.Upstreams)
		if weight < 0 || weight > maxSplitWeight {
			s.Reject(key, "found %d; expected a weight from 0 to %d", weight, maxSplitWeight)
		}
		hasPositiveWeight = hasPositiveWeight || weight != 0 || !s.IsValid(key)
	}
	switch {
	case s.Has("upstream"):
		s.Reject("split", "cannot be combined with upstream; remove one of them")
	case len(r.Split) > maxSplitUpstreams:
		s.Reject("split", "found %d upstreams; expected at most %d", len(r.Split), maxSplitUpstreams)
	case !hasPositiveWeight && s.IsValid("split"):
		s.Reject("split", "found no weight above 0; expected at least one, such as split = { shop = 95, canary = 5 }")
	}
}
