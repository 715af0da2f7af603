// Package wasmtest builds guests for the tests of every ABI.
package wasmtest

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
)

// Assemble converts WebAssembly text to a binary module with a name section.
func Assemble(t testing.TB, text string) []byte {
	t.Helper()
	cmd := exec.Command(testkit.RequireProgram(t, "wat2wasm"), "--debug-names", "--output=-", "-")
	var output bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(text), &output
	code, err := cmd.Output()
	require.NoError(t, err, "%s", &output)
	return code
}

// NewSpec compiles code, using the cache shared by all tests, and combines it with
// ParseGateConfig(keys). The caller must set Load.
func NewSpec(t testing.TB, code []byte, keys string) host.Spec {
	t.Helper()
	module, err := host.NewEngine(filepath.Join(nodetest.FindModuleRoot(t), ".build", "cache")).Load(code)
	require.NoError(t, err)
	return host.Spec{Plugin: ParseGateConfig(t, keys), Module: module}
}

// ParseGateConfig parses keys, the TOML body of a plugin gate, and applies defaults.
func ParseGateConfig(t testing.TB, keys string) config.Plugin {
	t.Helper()
	cfg, err := config.Parse("test.toml", "[gate.test]\ntype = 'plugin'\nwasm = 'test.wasm'\n"+keys)
	require.NoError(t, err)
	return cfg.Gates["test"].Plugin
}
