package api

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// A Node is the process that the API reports on and reloads.
type Node interface {
	Ready() bool
	Reload() error
}

// RegisterNode adds health, readiness, status and reload.
func (a *API) RegisterNode(node Node) {
	type statusResponse struct {
		Status string `json:"status"`
	}
	a.handleJSON("GET /healthz", accessPublic, func(*http.Request) (any, error) {
		return statusResponse{"alive"}, nil
	})
	a.handleJSON("GET /readyz", accessPublic, func(*http.Request) (any, error) {
		if !node.Ready() {
			return nil, newProblem(http.StatusServiceUnavailable, "the node is starting or shutting down")
		}
		return statusResponse{"ready"}, nil
	})
	a.handleJSON("GET /api/v1/status", accessAdmin, func(*http.Request) (any, error) {
		status := make(map[string]any, len(a.statusMembers))
		for member, value := range a.statusMembers {
			status[member] = value()
		}
		return status, nil
	})
	a.handleJSON("POST /api/v1/reload", accessAdmin, func(*http.Request) (any, error) {
		if err := node.Reload(); err != nil {
			return nil, newProblem(http.StatusUnprocessableEntity, "%v", err)
		}
		return statusResponse{"reloaded"}, nil
	})
}

// RegisterMetrics adds the Prometheus endpoint.
func (a *API) RegisterMetrics(metrics prometheus.Gatherer) {
	const maxConcurrentScrapes = 4 // Bounded because the endpoint requires no token.
	a.handleRaw("GET /metrics", accessPublic, promhttp.HandlerFor(metrics, promhttp.HandlerOpts{MaxRequestsInFlight: maxConcurrentScrapes}))
}
