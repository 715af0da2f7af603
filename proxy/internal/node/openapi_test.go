package node

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/config"
)

func TestOpenAPI_DescribesExactlyTheRegisteredEndpoints(t *testing.T) {
	_, g, err := buildNode(Options{Log: slog.New(slog.DiscardHandler), Load: func() (*config.Config, error) {
		return config.Parse("proxy.toml", `
			listener = [{ address = "127.0.0.1:8080" }]
			admin.token = "token"
			cluster = { name = "test", redis = "redis://127.0.0.1:6379" }
			queue.jobs = {}
			route = [{ name = "jobs", queue = "jobs" }]`)
	}}, false)
	require.NoError(t, err)
	defer g.Discard()
	var registered, described []string
	for _, pattern := range g.api.Patterns() {
		registered = append(registered, strings.TrimSuffix(pattern, "{$}"))
	}

	description, err := openapi3.NewLoader().LoadFromFile("../admin/api/openapi.yaml")
	require.NoError(t, err)
	require.NoError(t, description.Validate(t.Context()))
	for path, item := range description.Paths.Map() {
		for method := range item.Operations() {
			described = append(described, method+" "+path)
		}
	}
	assert.ElementsMatch(t, registered, described, "list A is registered, and list B is in admin/api/openapi.yaml")
}
