package api

import (
	_ "embed"
	"io"
	"net/http"

	"github.com/tidegate/tidegate/proxy/internal/admin/dashboard"
)

// RegisterStaticFiles adds the dashboard's files and the OpenAPI document. They are the
// same on every node, and therefore require no token.
func (a *API) RegisterStaticFiles() {
	serve := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !dashboard.Serve(w, r) {
			a.writeError(w, newProblem(http.StatusNotFound, "the dashboard has no file %q", r.URL.Path))
		}
	})
	a.handleRaw("GET /{$}", accessPublic, serve)
	a.handleRaw("GET /assets/{file}", accessPublic, serve)
	a.handleRaw("GET /api/v1/openapi.yaml", accessPublic, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		if _, err := io.WriteString(w, openAPIDocument); err != nil {
			a.log.Debug("admin client disconnected", "error", err)
		}
	}))
}

// Two tests verify openAPIDocument: one in package node compares its paths with the
// registered patterns, and one in e2e validates a real node's responses against it.
//
//go:embed openapi.yaml
var openAPIDocument string
