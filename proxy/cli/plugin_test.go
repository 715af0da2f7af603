package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/wasm/wasmtest"
)

func inspectModule(t *testing.T, definitions string) (string, error) {
	t.Setenv("TIDEGATE_CACHE", t.TempDir())
	file := filepath.Join(t.TempDir(), "module.wasm")
	require.NoError(t, os.WriteFile(file, wasmtest.Assemble(t, "(module "+definitions+")"), 0o600))
	var output strings.Builder
	err := (&pluginInspectCommand{File: file}).Run(&printer{w: &output})
	return output.String(), err
}

func TestPluginInspect_PrintsABIMemoryAndStubbedImports(t *testing.T) {
	for export, abi := range map[string]string{
		"tidegate_abi_1": "tidegate 1", "handle_request": "http-wasm", "proxy_abi_version_0_2_1": "proxy-wasm",
	} {
		output, err := inspectModule(t, `(import "wasi_snapshot_preview1" "fd_close" (func (param i32) (result i32)))
			(memory (export "memory") 512) (func (export "`+export+`"))`)
		require.NoError(t, err)
		assert.Regexp(t, "ABI +"+abi+"\n", output)
		assert.Regexp(t, "Initial memory +32 ?MiB\nDefault memory limit +128 ?MiB\n", output)
		assert.Regexp(t, `wasi_snapshot_preview1.fd_close +\(i32\) -> \(i32\) +calls return an error`, output)
	}
}

func TestPluginInspect_FailsIfModuleCannotLoad(t *testing.T) {
	output, err := inspectModule(t, `(import "env" "Date.now" (func (result f64))) (import "tidegate" "log" (func (param i64)))
		(import "tidegate" "subscribe" (func (param i32))) (memory (export "memory") 1) (func (export "tidegate_abi_1"))`)
	require.EqualError(t, err, "the module cannot load: the host lacks 2 of its imports")
	assert.Regexp(t, `env.Date.now +\(\) -> \(f64\) +the module does not load\ntidegate.log +\(i64\) -> \(\) `, output)

	_, err = inspectModule(t, `(memory (export "memory") 1)`)
	require.ErrorContains(t, err, "the module is not a plugin")
}
