package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
	"github.com/tidegate/tidegate/proxy/internal/wasm/wasmtest"
)

const pluginRoute = "\n[[route]]\nrespond = 200\ngates = ['p']\n"

func TestBundledPlugin_AppliesPushesAndOverrides(t *testing.T) {
	t.Parallel()
	const gate = "gauge.load.source = 'push'\n[gate.p]\ntype = 'plugin'\nbundled = 'backpressure'\ngauges = ['load']\n"
	n := nodetest.Start(t, gate+"config = { high = 50, low = 25 }"+pluginRoute)
	n.MustCallAPI("PUT", "/api/v1/gauges/load", `{"value": 60}`)
	assert.Equal(t, 503, n.Get("/").Status)
	assert.EqualValues(t, 50, n.GetItem("gates", "p").Get("cause.threshold").Float())
	n.MustCallAPI("PATCH", "/api/v1/gates/p", `{"high": 90, "config": {"low": 70}}`)
	assert.Equal(t, 200, n.Get("/").Status)
	assert.EqualValues(t, 2, n.GetItem("plugins", "p").Get("calls").Int())
	assert.Contains(t, n.CallAPI("GET", "/metrics", "").Body, `tidegate_plugin_verdicts_total{gate="p",verdict="shed"} 1`)

	n.Configure(gate + "[gate.p.config]\nhihg = 50\nlow = 'some'" + pluginRoute)
	out, err := n.Run("validate")
	require.Error(t, err)
	assert.Contains(t, out, `proxy.toml:7: gate.p.config.hihg: unknown key for this plugin (did you mean "high"?)`)
	assert.Contains(t, out, "proxy.toml:8: gate.p.config.low: found a string; expected a number")
}

func TestPluginOverride_SurvivesRestart(t *testing.T) {
	t.Parallel()
	n := nodetest.Start(t, "gauge.load.source = 'push'\n[gate.p]\ntype = 'plugin'\nbundled = 'backpressure'\ngauges = ['load']\n"+
		"config = { high = 50, low = 25 }"+pluginRoute+formatClusterSection(redistest.Start(t).URL(), "a"))
	n.MustCallAPI("PATCH", "/api/v1/gates/p", `{"config": {"stale": "closed"}}`)
	require.Equal(t, 503, n.Get("/").Status)
	n.Kill()
	n.Start()
	waitForStatus(t, n, 503)
	n.MustCallAPI("DELETE", "/api/v1/gates/p/override", "")
	assert.Equal(t, 200, n.Get("/").Status)
}

func TestPlugin_ReloadsThroughSymlinkAndRollsBack(t *testing.T) {
	t.Parallel()
	n := nodetest.New(t, "[gate.p]\ntype = 'plugin'\nwasm = 'data/p.wasm'"+pluginRoute)
	mount := func(code []byte) { // As Kubernetes updates a ConfigMap.
		directory, link := t.TempDir(), filepath.Join(n.Dir, "next")
		require.NoError(t, os.WriteFile(filepath.Join(directory, "p.wasm"), code, 0o600))
		require.NoError(t, os.Symlink(directory, link))
		require.NoError(t, os.Rename(link, filepath.Join(n.Dir, "data")))
	}
	mount(buildRejectingPlugin(t, 401))
	n.Start()
	mount(buildRejectingPlugin(t, 402))
	testkit.WaitUntil(t, "the new version responds", func() bool { return n.Get("/").Status == 402 })

	mount([]byte("\x00asm, cut short"))
	testkit.WaitUntil(t, "the file is rejected", func() bool { return len(n.GetEvents("config.rejected")) == 1 })
	assert.Equal(t, 402, n.Get("/").Status)

	mount(wasmtest.AssembleNative(t, "(call $secret) (i32.const 0)", "(func $secret unreachable)"))
	testkit.WaitUntil(t, "the failing version is rolled back", func() bool {
		assert.NotContains(t, n.Get("/").Body, "secret")
		return len(n.GetEvents("plugin.rolled_back")) == 1
	})
	assert.Contains(t, n.GetItem("plugins", "p").Get("last_failure.trace").String(), "secret")
	n.MustCallAPI("POST", "/api/v1/reload", "")
	assert.Equal(t, 402, n.Get("/").Status, "a reload does not restore the rejected version")
}
