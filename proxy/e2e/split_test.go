package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/proxy/internal/wasm/wasmtest"
)

func TestSplit_IsStickyByTenantUnlessPluginChooses(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "plugin.wasm")
	const choosesSpareForMarkedPath = `(if (local.get $attacked) (then (drop (call $set_upstream (i32.const 0) (i32.const 5)))))
		(call $add_response_field (i32.const 0) (i32.const 5) (i32.const 0) (i32.const 5)) (i32.const 0)`
	require.NoError(t, os.WriteFile(file, wasmtest.AssembleNative(t, choosesSpareForMarkedPath, `
		(import "tidegate" "set_upstream" (func $set_upstream (param i32 i32) (result i32)))
		(import "tidegate" "add_response_field" (func $add_response_field (param i32 i32 i32 i32)))
		(data (i32.const 0) "spare")`), 0o600))
	config := fmt.Sprintf(`gate.chooser = { type = "plugin", wasm = %q }
route = [
  { split = { shop = 1, canary = 1, spare = 0 }, gates = ["chooser"], tenant = "header:X-User" },
  { path = "/drawn", split = { shop = 1, canary = 1, spare = 0 }, limit = 4 },
]
`, file)
	for _, name := range []string{"shop", "canary", "spare"} {
		config += fmt.Sprintf("upstream.%s.servers = [%q]\n", name, startNamedService(t, name))
	}
	n := nodetest.Start(t, config)
	byTenant, drawn := map[string]bool{}, map[string]bool{}
	for user := range 40 {
		first := n.Get("/", "X-User", fmt.Sprint(user))
		assert.Equal(t, first.Body, n.Get("/other", "X-User", fmt.Sprint(user)).Body)
		assert.Equal(t, "spare", first.Header.Get("Spare"))
		byTenant[first.Body] = true
		drawn[n.Get("/drawn").Body] = true
	}
	assert.Equal(t, map[string]bool{"shop": true, "canary": true}, byTenant)
	assert.Equal(t, byTenant, drawn)
	assert.Equal(t, "spare", n.Get("/x").Body)

	n.MustCallAPI("PATCH", "/api/v1/gates/chooser", `{"mode": "shadow"}`)
	shadowed := n.Get("/x")
	assert.Contains(t, byTenant, shadowed.Body)
	assert.Empty(t, shadowed.Header.Get("Spare"))
}

func TestSplit_DeliversDeferredRequests(t *testing.T) {
	t.Parallel()
	r := startQueue(t, fmt.Sprintf(`[upstream.shop]
servers = [%q]
[upstream.spare]
servers = [%q]
[gauge.load]
source = "push"
[gate.later]
`+deferringWatermark+`
[[route]]
split = { shop = 1, spare = 0 }
queue = "q"
gates = ["later"]`, startNamedService(t, "shop"), startNamedService(t, "spare")))
	r.MustCallAPI("PUT", "/api/v1/gauges/load", `{"value": 50}`)
	accepted := r.post("/orders", "1")
	require.Equal(t, 202, accepted.Status)
	r.MustCallAPI("PUT", "/api/v1/gauges/load", `{"value": 0}`)
	testkit.WaitUntil(t, "the job has its result", func() bool { return r.Get(accepted.Header.Get("Location")).Body == "shop" })
}

// startNamedService starts a server whose responses have name as their body.
func startNamedService(t *testing.T, name string) string {
	return startHTTPServer(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, name) })
}
