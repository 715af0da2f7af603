package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
	"github.com/tidegate/tidegate/proxy/internal/platform/atomicfile"
	"github.com/tidegate/tidegate/proxy/internal/wasm/wasmtest"
)

const filePluginGate = "[gate.p]\ntype = 'plugin'\nwasm = 'p.wasm'\n"

// buildRejectingPlugin returns a plugin that rejects every request with status.
func buildRejectingPlugin(t *testing.T, status int) []byte {
	return wasmtest.AssembleNative(t, fmt.Sprintf("(i32.store16 offset=56 (local.get $frame) (i32.const %d)) (i32.const 1)", status), "")
}

func deployPlugin(t *testing.T, n *nodetest.Node, code []byte) (digest string) {
	require.NoError(t, atomicfile.Write(filepath.Join(n.Dir, "p.wasm"), code, 0o644))
	return fmt.Sprintf("%x", sha256.Sum256(code))
}

func waitForRollback(t *testing.T, n *nodetest.Node, rejectedDigest string) {
	t.Helper()
	testkit.WaitUntil(t, "the plugin is rolled back", func() bool {
		n.Get("/")
		return n.GetItem("plugins", "p").Get("rejected_sha256").String() == rejectedDigest
	})
}

func TestRollback_SurvivesRestart(t *testing.T) {
	t.Parallel()
	n, cacheDirectory := nodetest.New(t, filePluginGate+pluginRoute), t.TempDir()
	n.Env = append(n.Env, "TIDEGATE_CACHE="+cacheDirectory)
	listArchivedModules := func() []string {
		modules, err := filepath.Glob(filepath.Join(cacheDirectory, "rollback/*/*/*.wasm"))
		require.NoError(t, err)
		return modules
	}
	goodDigest := deployPlugin(t, n, buildRejectingPlugin(t, 401))
	n.Start()
	badDigest := deployPlugin(t, n, wasmtest.AssembleNative(t, "unreachable", ""))
	waitForRollback(t, n, badDigest)
	testkit.WaitUntil(t, "the rollback has been stored", func() bool { return len(n.GetEvents("plugin.rolled_back")) == 1 })

	for range 2 {
		n.Kill()
		n.Start()
		assert.Equal(t, 401, n.Get("/").Status)
		status := n.GetItem("plugins", "p")
		assert.Equal(t, goodDigest, status.Get("sha256").String())
		assert.Equal(t, badDigest, status.Get("rejected_sha256").String())
		assert.Zero(t, status.Get("failures").Int())
	}

	// A module that is deployed while the node is stopped starts in its rollback window.
	n.Kill()
	n.Configure("[gate.p]\ntype = 'plugin'\nwasm = 'next.wasm'\non_error = 'admit'" + pluginRoute)
	badDigest = deployPlugin(t, n, wasmtest.AssembleNative(t, "nop unreachable", ""))
	require.NoError(t, os.Symlink("p.wasm", filepath.Join(n.Dir, "next.wasm")))
	n.Start()
	assert.Equal(t, 200, n.Get("/").Status)
	waitForRollback(t, n, badDigest)
	assert.Equal(t, 401, n.Get("/").Status)
	assert.Equal(t, "p.wasm", filepath.Base(n.GetItem("plugins", "p").Get("source").String()), "the fallback has its own keys")
	assert.Len(t, listArchivedModules(), 2, "the fallback and the configured module")

	n.Reload(filePluginGate + "fuel = 5000" + pluginRoute)
	assert.Equal(t, badDigest, n.GetItem("plugins", "p").Get("sha256").String(), "changed keys retry the module")
	waitForRollback(t, n, badDigest)

	n.Kill()
	for _, module := range listArchivedModules() {
		require.NoError(t, os.Truncate(module, 9))
	}
	n.Start()
	assert.Equal(t, badDigest, n.GetItem("plugins", "p").Get("sha256").String(), "a corrupt archive is ignored")

	n.Reload("[[route]]\nrespond = 200\n")
	assert.Empty(t, listArchivedModules())
}

func TestRollback_ShowsInClusterView(t *testing.T) {
	t.Parallel()
	redisURL, good, bad := redistest.Start(t).URL(), buildRejectingPlugin(t, 401), wasmtest.AssembleNative(t, "unreachable", "")
	var nodes []*nodetest.Node
	var goodDigest, badDigest string
	for _, name := range []string{"a", "b"} {
		n := nodetest.New(t, filePluginGate+pluginRoute+formatClusterSection(redisURL, name))
		goodDigest = deployPlugin(t, n, good)
		n.Start()
		badDigest = deployPlugin(t, n, bad)
		nodes = append(nodes, n)
	}
	waitForDigests := func(expected ...string) {
		testkit.WaitUntil(t, fmt.Sprint("nodes a and b report ", expected), func() bool {
			instances := nodes[1].MustCallAPI("GET", "/api/v1/instances", "")
			return instances.JSON(`#(instance=="a").node.plugins.p.sha256`).String() == expected[0] &&
				instances.JSON(`#(instance=="b").node.plugins.p.sha256`).String() == expected[1]
		})
	}
	isUniform := func() bool { return nodes[1].MustCallAPI("GET", "/api/v1/cluster", "").JSON("uniform").Bool() }
	waitForDigests(badDigest, badDigest)
	assert.True(t, isUniform())

	waitForRollback(t, nodes[0], badDigest)
	waitForDigests(goodDigest, badDigest)
	assert.False(t, isUniform())
	node := nodes[1].MustCallAPI("GET", "/api/v1/instances", "").JSON(`#(instance=="a").node`)
	assert.JSONEq(t, `["plugins"]`, node.Get("differs").Raw)
	assert.Equal(t, badDigest, node.Get("plugins.p.rejected_sha256").String())

	waitForRollback(t, nodes[1], badDigest)
	waitForDigests(goodDigest, goodDigest)
	assert.True(t, isUniform())
}
