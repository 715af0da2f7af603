//go:build wasip1

// Proxywasm is a typical small Proxy-Wasm filter: it checks a request header and
// adds a response header.
package main

import (
	"github.com/proxy-wasm/proxy-wasm-go-sdk/proxywasm"
	"github.com/proxy-wasm/proxy-wasm-go-sdk/proxywasm/types"
)

func main() {}

func init() {
	proxywasm.SetHttpContext(func(uint32) types.HttpContext { return new(filter) })
}

type filter struct{ types.DefaultHttpContext }

func (*filter) OnHttpRequestHeaders(int, bool) types.Action {
	if path, _ := proxywasm.GetHttpRequestHeader(":path"); path == "/blocked" {
		_ = proxywasm.SendHttpResponse(503, nil, nil, -1)
		return types.ActionPause
	}
	return types.ActionContinue
}

func (*filter) OnHttpResponseHeaders(int, bool) types.Action {
	_ = proxywasm.AddHttpResponseHeader("x-filtered", "1")
	return types.ActionContinue
}
