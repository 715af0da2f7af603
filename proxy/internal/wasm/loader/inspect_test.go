package loader_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
	"github.com/tidegate/tidegate/proxy/internal/wasm/loader"
	"github.com/tidegate/tidegate/proxy/internal/wasm/wasmtest"
)

func TestInspectModule_ListsABIImportsAndMemory(t *testing.T) {
	module, err := host.NewEngine("").Load(wasmtest.Assemble(t, `(module
		(import "env" "proxy_done" (func (result i32)))
		(import "env" "proxy_log" (func (result i32)))
		(import "env" "proxy_grpc_close" (func (param i32) (result i32)))
		(import "wasi_unstable" "proc_exit" (func (param i32)))
		(import "other" "f" (func))
		(memory (export "memory") 1024) (func (export "proxy_abi_version_0_2_100")))`))
	require.NoError(t, err)
	info, err := loader.InspectModule(module)
	require.NoError(t, err)
	assert.Equal(t, loader.ModuleInfo{
		ABI: "proxy-wasm", InitialMemory: 64 << 20, DefaultMemoryLimit: 256 << 20,
		UnsupportedImports: []host.UnsupportedImport{
			{Module: "env", Name: "proxy_log", Signature: ":i"},
			{Module: "env", Name: "proxy_grpc_close", Signature: "i:i", IsStubbed: true},
			{Module: "other", Name: "f", Signature: ":"},
		},
	}, info)
}
