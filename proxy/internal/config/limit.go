package config

import (
	"fmt"
	"strings"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/platform/concurrency"
)

// UpstreamLimit holds the keys of an upstream's concurrency limiter.
type UpstreamLimit struct {
	// Limit is the limit on concurrent requests, shared by all nodes of a cluster: "adaptive" for automatic load shedding, a
	// fixed number, "shadow" to only count the requests that would be shed, or "off".
	Limit concurrency.Limit `toml:"limit" default:"adaptive"`
	// MaxWait is the maximum time that a request waits for a permit before it is shed. The default is 10s, or for a slow
	// endpoint 24 times its unloaded latency, up to 2m.
	MaxWait time.Duration `toml:"max_wait" min:"10ms" max:"1h"`
}

// The metrics that every upstream's limiter provides as gauges.
const (
	UpstreamLimitGauge    = "limit"    // This node's concurrency limit.
	UpstreamInflightGauge = "inflight" // Permits in use.
	UpstreamWaitingGauge  = "waiting"  // Requests waiting for a permit.
	UpstreamRefusedGauge  = "refused"  // Requests refused per second.
)

// UpstreamGaugeName returns the name of the gauge for one of an upstream's metrics.
func UpstreamGaugeName(upstream, metric string) string { return "upstream." + upstream + "." + metric }

func (*UpstreamLimit) validate(s section) {
	for _, metric := range []string{UpstreamLimitGauge, UpstreamInflightGauge, UpstreamWaitingGauge, UpstreamRefusedGauge} {
		s.declareGauge(UpstreamGaugeName(s.name(), metric))
	}
}

// RouteLimit holds a route's concurrency limit.
type RouteLimit struct {
	// Limit is "on" to use the upstream's concurrency limiter, "off" to bypass it, or a number: a bulkhead that limits the
	// route's concurrent requests on all nodes together.
	Limit Bulkhead `toml:"limit" default:"on"`
}

// A Bulkhead is a route's fixed concurrency limit, RouteLimitOn or RouteLimitOff.
type Bulkhead int

// The non-numeric values of a Bulkhead.
const (
	RouteLimitOn  Bulkhead = 0
	RouteLimitOff Bulkhead = -1
)

// UnmarshalText parses a number, or "on" or "off" in any case.
func (b *Bulkhead) UnmarshalText(text []byte) error {
	var limit concurrency.Limit
	err := limit.UnmarshalText(text)
	switch {
	case strings.EqualFold(string(text), "on"):
		*b = RouteLimitOn
	case limit == concurrency.Off:
		*b = RouteLimitOff
	case err == nil && limit > 0:
		*b = Bulkhead(limit)
	default:
		return fmt.Errorf(`expected "on", "off" or an integer from 1 to %d`, concurrency.MaxLimit)
	}
	return nil
}
