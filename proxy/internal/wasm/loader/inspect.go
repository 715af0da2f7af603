package loader

import (
	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/wasm/abi/httpwasm"
	"github.com/tidegate/tidegate/proxy/internal/wasm/abi/native"
	"github.com/tidegate/tidegate/proxy/internal/wasm/abi/proxywasm"
	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
)

// ModuleInfo describes what a module needs from the host.
type ModuleInfo struct {
	ABI                string                   `json:"abi"`
	UnsupportedImports []host.UnsupportedImport `json:"unsupported_imports"`
	InitialMemory      config.Size              `json:"initial_memory"`
	DefaultMemoryLimit config.Size              `json:"default_memory_limit"` // Applies if the gate does not set memory.
}

// InspectModule describes module without running it.
func InspectModule(module *host.Module) (info ModuleInfo, err error) {
	info.ABI, err = DetectABI(module)
	switch info.ABI {
	case native.ABI:
		err = native.Link(module)
	case HTTPWasm:
		err = httpwasm.Link(module)
	case ProxyWasm:
		err = proxywasm.Link(module)
	}
	info.UnsupportedImports = module.ListUnsupportedImports()
	info.InitialMemory, info.DefaultMemoryLimit = module.InitialMemorySize(), module.DefaultMemoryLimit()
	return info, err
}
