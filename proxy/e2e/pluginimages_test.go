package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/registrytest"
	"github.com/tidegate/tidegate/proxy/internal/wasm/wasmtest"
)

// An imageFixture is a private registry and a stopped node whose gate names the image policy:1 in it.
type imageFixture struct {
	*nodetest.Node
	t                         *testing.T
	registry                  *registrytest.Registry
	reference, cacheDirectory string
}

func newImageFixture(t *testing.T) *imageFixture {
	f := &imageFixture{t: t, registry: registrytest.Start(t, "password"), cacheDirectory: t.TempDir()}
	f.reference = "oci://" + f.registry.Address + "/policy:1"
	f.Node = nodetest.New(t, f.formatConfig(""))
	f.Env = append(f.Env, "TIDEGATE_CACHE="+f.cacheDirectory, "DOCKER_CONFIG="+f.registry.WriteDockerConfig(t, "password"))
	return f
}

func (f *imageFixture) formatConfig(gateKeys string) string {
	return fmt.Sprintf("[gate.p]\ntype = 'plugin'\nwasm = %q\n%s%s", f.reference, gateKeys, pluginRoute)
}

// push runs `tidegate plugin push` and returns the image digest that it prints.
func (f *imageFixture) push(code []byte) string {
	directory := f.t.TempDir()
	require.NoError(f.t, os.WriteFile(filepath.Join(directory, "plugin.wasm"), code, 0o600))
	cmd := nodetest.NewCommand(f.t, "plugin", "push", directory, f.reference)
	cmd.Env = append(cmd.Env, f.Env...)
	output, err := cmd.CombinedOutput()
	require.NoError(f.t, err, "%s", output)
	return string(regexp.MustCompile(`sha256:\w+`).Find(output))
}

func TestPluginImage_SurvivesRegistryOutage(t *testing.T) {
	t.Parallel()
	f := newImageFixture(t)
	f.push(buildRejectingPlugin(t, 401))
	f.Start()
	assert.Equal(t, 401, f.Get("/").Status)
	assert.Equal(t, f.reference, f.GetItem("plugins", "p").Get("source").String())
	f.push(buildRejectingPlugin(t, 402))
	f.Reload(f.formatConfig(""))
	assert.Equal(t, 402, f.Get("/").Status, "a reload follows the tag")
	f.push(wasmtest.AssembleNative(t, "(i32.const 0)", `(import "env" "missing" (func))`))
	_, err := f.Run("reload")
	require.Error(t, err)

	f.registry.Kill()
	f.Kill()
	f.Start()
	assert.Equal(t, 402, f.Get("/").Status, "the rejected image was not cached")
	testkit.WaitUntil(t, "the failed pull is logged", func() bool { return regexp.MustCompile("cannot pull").MatchString(f.Output()) })
	require.NoError(t, os.RemoveAll(f.cacheDirectory))
	for _, gateKeys := range []string{"fuel = 5000", "fuel = 6000"} {
		f.Reload(f.formatConfig(gateKeys))
		assert.Equal(t, 402, f.Get("/").Status, "a reload needs neither the registry nor the cache")
	}
}

func TestPluginImage_StartsFromCacheIfMovedTagDoesNotLoad(t *testing.T) {
	t.Parallel()
	f := newImageFixture(t)
	f.push(buildRejectingPlugin(t, 401))
	output, err := f.Run("validate", "--pull")
	require.NoError(t, err, output)
	f.push(wasmtest.AssembleNative(t, "(i32.const 0)", `(import "env" "missing" (func))`))
	_, err = f.Run("validate", "--pull")
	require.Error(t, err, "validation reports the new image")

	f.Start()
	assert.Equal(t, 401, f.Get("/").Status)
	warning := regexp.MustCompile("cannot load a newly pulled plugin image.*gate.p.wasm: link the module")
	testkit.WaitUntil(t, "the load error is logged", func() bool { return warning.MatchString(f.Output()) })
}

func TestPluginImage_StaysRolledBackUntilTagMoves(t *testing.T) {
	t.Parallel()
	f := newImageFixture(t)
	f.push(buildRejectingPlugin(t, 401))
	f.Start()
	failingPlugin := wasmtest.AssembleNative(t, "unreachable", "")
	f.push(failingPlugin)
	f.Reload(f.formatConfig(""))
	waitForRollback(t, f.Node, fmt.Sprintf("%x", sha256.Sum256(failingPlugin)))
	testkit.WaitUntil(t, "the rollback has been stored", func() bool { return len(f.GetEvents("plugin.rolled_back")) == 1 })
	f.Reload(f.formatConfig(""))
	assert.Equal(t, 401, f.Get("/").Status)
	f.Kill()
	f.Start()
	assert.Equal(t, 401, f.Get("/").Status)

	f.push(buildRejectingPlugin(t, 402))
	f.Reload(f.formatConfig(""))
	assert.Equal(t, 402, f.Get("/").Status)
}

func TestPluginImage_ValidatePullsOnlyOnRequest(t *testing.T) {
	t.Parallel()
	f := newImageFixture(t)
	digest := f.push(buildRejectingPlugin(t, 401))
	f.push(buildRejectingPlugin(t, 402))
	f.Configure(f.formatConfig(fmt.Sprintf("sha256 = %q", digest)))
	output, err := f.Run("validate")
	require.Error(t, err)
	assert.Regexp(t, "proxy.toml:3: gate.p.wasm: .* is not in the cache; `tidegate validate --pull` downloads it", output)
	output, err = f.Run("validate", "--pull")
	require.NoError(t, err, output)

	f.registry.Kill()
	output, err = f.Run("validate")
	require.NoError(t, err, output)
	f.Start()
	assert.Equal(t, 401, f.Get("/").Status, "sha256 pins the image, although its tag has moved")

	f.Configure(f.formatConfig(""))
	output, err = f.Run("reload")
	require.Error(t, err)
	assert.Contains(t, output, "connection refused", "the tag was never pulled")
}
