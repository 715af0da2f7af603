package foreign_test

import (
	"log/slog"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
	"github.com/tidegate/tidegate/proxy/internal/wasm/abi/httpwasm"
	"github.com/tidegate/tidegate/proxy/internal/wasm/abi/proxywasm"
	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
	"github.com/tidegate/tidegate/proxy/internal/wasm/wasmtest"
)

// An abi generates WebAssembly text guests that behave identically under either ABI. They can call $tag, which
// sets X-Tag on the request (0) or response (1), and $marked, which reports whether the request has X-Mark.
type abi struct {
	name              string
	imports, template string
	load              func(*host.Env) (host.Program, error)
}

var (
	httpWasm = abi{
		name: "http-wasm", load: httpwasm.Load,
		imports: `(import "http_handler" "set_header_value" (func $set (param i32 i32 i32 i32 i32)))
			(import "http_handler" "get_header_values" (func $get (param i32 i32 i32 i32 i32) (result i64)))
			(import "http_handler" "log" (func $host_log (param i32 i32 i32)))`,
		template: `(func $log (param i32 i32) (call $host_log (i32.const 0) (local.get 0) (local.get 1)))
			(func $tag (param i32) (call $set (local.get 0) (i32.const 1000) (i32.const 5) (i32.const 1000) (i32.const 1)))
			(func $marked (result i32) (i64.ne (i64.const 0) (call $get (i32.const 0) (i32.const 1005) (i32.const 6) (i32.const 0) (i32.const 0))))
			(func (export "handle_request") (result i64) REQUEST (i64.const 1))
			(func (export "handle_response") (param i32 i32) RESPONSE)`,
	}
	proxyWasm = abi{
		name: "Proxy-Wasm", load: func(env *host.Env) (host.Program, error) { return proxywasm.Load(env, nil) },
		imports: `(import "env" "proxy_replace_header_map_value" (func $set (param i32 i32 i32 i32 i32) (result i32)))
			(import "env" "proxy_get_header_map_value" (func $get (param i32 i32 i32 i32 i32) (result i32)))
			(import "env" "proxy_log" (func $host_log (param i32 i32 i32) (result i32)))`,
		template: `(func (export "proxy_abi_version_0_2_1"))
			(func (export "malloc") (param i32) (result i32) (i32.const 2000))
			(func $log (param i32 i32) (drop (call $host_log (i32.const 2) (local.get 0) (local.get 1))))
			(func $tag (param i32) (drop (call $set (i32.shl (local.get 0) (i32.const 1)) (i32.const 1000) (i32.const 5) (i32.const 1000) (i32.const 1))))
			(func $marked (result i32) (i32.eqz (call $get (i32.const 0) (i32.const 1005) (i32.const 6) (i32.const 1100) (i32.const 1104))))
			(func (export "proxy_on_request_headers") (param i32 i32 i32) (result i32) REQUEST (i32.const 0))
			(func (export "proxy_on_response_headers") (param i32 i32 i32) (result i32) RESPONSE (i32.const 0))`,
	}
)

func forEachABI(t *testing.T, test func(*testing.T, abi)) {
	for _, a := range []abi{httpWasm, proxyWasm} {
		t.Run(a.name, func(t *testing.T) { test(t, a) })
	}
}

// buildGuest returns a module with extra definitions, and with request and response as its header callbacks.
func (a abi) buildGuest(definitions, request, response string) string {
	return "(module " + wasmtest.HostileImports + a.imports + `(memory (export "memory") 1) (data (i32.const 1000) "x-tagx-mark")` +
		definitions + strings.NewReplacer("REQUEST", request, "RESPONSE", response).Replace(a.template) + ")"
}

func (a abi) prepare(t testing.TB, text, keys string) (*host.Plugin, *host.Version, error) {
	spec := wasmtest.NewSpec(t, wasmtest.Assemble(t, text), keys)
	spec.Load = a.load
	p := host.NewPlugin("test", discard{}, slog.New(slog.NewTextHandler(discard{}, nil)))
	version, err := p.Prepare(spec)
	return p, version, err
}

func (a abi) start(t testing.TB, text, keys string) host.FilterPlugin {
	p, version, err := a.prepare(t, text, keys)
	require.NoError(t, err)
	p.Install(version)
	t.Cleanup(func() { require.NoError(t, p.Close()) })
	return host.FilterPlugin{Plugin: p}
}

type discard struct{}

func (discard) Record(event.Event)          {}
func (discard) Write(p []byte) (int, error) { return len(p), nil }

var get, root, hostName = []byte("GET"), []byte("/"), []byte("shop.test")

// newRequest returns a GET request with headers given as alternating names and values.
func newRequest(headers ...string) *exchange.Exchange {
	ex := exchange.New()
	ex.Method, ex.Target, ex.Host, ex.Client = get, root, hostName, netip.IPv6Loopback()
	for i := 0; i < len(headers); i += 2 {
		ex.Headers.Add([]byte(headers[i]), []byte(headers[i+1]))
	}
	return ex
}

type handler func(*exchange.Exchange, exchange.ResponseWriter) error

func (h handler) Serve(ex *exchange.Exchange, w exchange.ResponseWriter) error { return h(ex, w) }

// echo responds with the request's headers.
var echo handler = func(ex *exchange.Exchange, w exchange.ResponseWriter) error {
	return exchange.WriteResponse(w, &httpmsg.ResponseHeader{Status: 200, Headers: ex.Headers, BodyLength: 2}, []byte("ok"), nil)
}

// An outcome holds a request's captured response, verdict and error.
type outcome struct {
	exchange.Capture
	verdict exchange.Verdict
	err     error
}

func serve(f exchange.Filter, ex *exchange.Exchange, next exchange.Handler) *outcome {
	defer ex.Finish()
	o := &outcome{Limit: 1 << 20}
	o.err = f.Filter(ex, &o.Capture, next)
	o.verdict = ex.Verdict
	return o
}

func (o *outcome) getHeader(name string) string {
	value, _ := o.Header.Headers.Get(name)
	return string(value)
}
