package config

import (
	"slices"
	"strings"
)

// The metrics that every route provides as gauges.
const (
	RouteRate     = "rate"     // Requests received per second.
	RouteInflight = "inflight" // Requests in flight.
	RouteErrors   = "errors"   // The percentage of requests that the upstream failed.
	RouteLatency  = "latency"  // The mean response time, in milliseconds.
)

// RouteGaugeName returns the name of the gauge for one of a route's metrics.
func RouteGaugeName(route, metric string) string { return "route." + route + "." + metric }

// IsRouteGauge reports whether name has the form that RouteGaugeName returns.
func IsRouteGauge(name string) bool {
	rest, ok := strings.CutPrefix(name, "route.")
	dot := strings.LastIndexByte(rest, '.')
	return ok && dot > 0 && slices.Contains([]string{RouteRate, RouteInflight, RouteErrors, RouteLatency}, rest[dot+1:])
}

func (s section) declareRouteGauges(route string) {
	s.declareGauge(RouteGaugeName(route, RouteRate))
	s.declareGauge(RouteGaugeName(route, RouteInflight))
	s.declareResponseGauge(RouteGaugeName(route, RouteErrors))
	s.declareResponseGauge(RouteGaugeName(route, RouteLatency))
}
