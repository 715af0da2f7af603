package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
	"github.com/tidegate/tidegate/proxy/internal/wasm/wasmtest"
)

func TestAPIQuotasExample_SharesQuotaBetweenTwoNodes(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile(filepath.Join(nodetest.FindModuleRoot(t), "examples", "api-quotas", "proxy.toml"))
	require.NoError(t, err)
	module, redis := wasmtest.BuildGo(t, "examples/api-quotas"), redistest.Start(t)
	var nodes []*nodetest.Node
	for _, name := range []string{"a", "b"} {
		n := nodetest.New(t, string(text))
		n.Env = append(n.Env, "NODE="+name, "REDIS_URL="+redis.URL(), "TIDEGATE_TOKEN="+nodetest.Token)
		require.NoError(t, os.WriteFile(filepath.Join(n.Dir, "plugin.wasm"), module, 0o600))
		n.Start()
		nodes = append(nodes, n)
	}
	a, b := nodes[0], nodes[1]
	sendRequest := func(n *nodetest.Node, key string) string {
		response := n.Get("/", "X-API-Key", key)
		return fmt.Sprint(response.Status, " ", response.Header.Get("X-RateLimit-Remaining"))
	}
	testkit.WaitUntil(t, "node a has spent ann's quota", func() bool { return sendRequest(a, "ann-key") == "429 0" })
	testkit.WaitUntil(t, "a dry run on node b finds the quota spent", func() bool {
		sendRequest(a, "ann-key") // Keeps the key active, in case b joins late.
		out, _ := b.Run("explain", "GET", b.URL, "-H", "X-API-Key: ann-key")
		return strings.Contains(out, "quota exceeded")
	})
	refusal := b.Get("/", "X-API-Key", "ann-key")
	assert.Equal(t, 429, refusal.Status)
	assert.JSONEq(t, `{"error":"quota exceeded"}`, refusal.Body)
	assert.Equal(t, []string{"application/json"}, refusal.Header.Values("Content-Type"))
	assert.NotEmpty(t, refusal.Header.Get("Retry-After"))
	assert.Equal(t, "200 99", sendRequest(b, "acme-key"))
	assert.Equal(t, "401 ", sendRequest(b, "guess"))

	a.Reload(strings.Replace(string(text), "limit = 100", "limit = 200", 1))
	assert.Equal(t, "429 0", sendRequest(a, "ann-key"), "balances survive a new version")
}
