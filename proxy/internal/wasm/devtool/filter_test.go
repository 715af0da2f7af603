package devtool

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
	"github.com/tidegate/tidegate/proxy/internal/wasm/wasmtest"
)

// httpWasmGuest replies 401 with its configuration unless the request has X-Key. Otherwise it
// changes the path and the request body, and sets X-Tag on the response.
const httpWasmGuest = `(module
	(import "http_handler" "get_config" (func $get_config (param i32 i32) (result i32)))
	(import "http_handler" "get_header_values" (func $get_header (param i32 i32 i32 i32 i32) (result i64)))
	(import "http_handler" "set_header_value" (func $set_header (param i32 i32 i32 i32 i32)))
	(import "http_handler" "set_status_code" (func $set_status (param i32)))
	(import "http_handler" "set_uri" (func $set_uri (param i32 i32)))
	(import "http_handler" "write_body" (func $write_body (param i32 i32 i32)))
	(memory (export "memory") 1)
	(data (i32.const 0) "x-keyx-tag/new")
	(func (export "handle_request") (result i64)
		(if (i64.eqz (call $get_header (i32.const 0) (i32.const 0) (i32.const 5) (i32.const 0) (i32.const 0))) (then
			(call $set_status (i32.const 401))
			(call $write_body (i32.const 1) (i32.const 100) (call $get_config (i32.const 100) (i32.const 100)))
			(return (i64.const 0))))
		(call $set_uri (i32.const 10) (i32.const 4))
		(call $write_body (i32.const 0) (i32.const 11) (i32.const 3))
		(call $set_header (i32.const 1) (i32.const 5) (i32.const 5) (i32.const 11) (i32.const 3))
		(i64.const 1))
	(func (export "handle_response") (param i32 i32)))`

// proxyWasmGuest pauses each request and calls the upstream "auth". It replies 403 if that response has a body.
const proxyWasmGuest = `(module
	(import "env" "proxy_http_call" (func $call (param i32 i32 i32 i32 i32 i32 i32 i32 i32 i32) (result i32)))
	(import "env" "proxy_set_effective_context" (func $set_context (param i32) (result i32)))
	(import "env" "proxy_continue_stream" (func $continue (param i32) (result i32)))
	(import "env" "proxy_send_local_response" (func $reply (param i32 i32 i32 i32 i32 i32 i32 i32) (result i32)))
	(memory (export "memory") 1)
	(global $context (mut i32) (i32.const 0))
	(data (i32.const 0) "auth")
	(data (i32.const 16) "\03\00\00\00" "\0a\00\00\00\01\00\00\00" "\07\00\00\00\03\00\00\00" "\05\00\00\00\01\00\00\00"
		":authority\00a\00" ":method\00GET\00" ":path\00/\00")
	(func (export "proxy_abi_version_0_2_1"))
	(func (export "malloc") (param i32) (result i32) (i32.const 2000))
	(func (export "proxy_on_request_headers") (param i32 i32 i32) (result i32)
		(global.set $context (local.get 0))
		(drop (call $call (i32.const 0) (i32.const 4) (i32.const 16) (i32.const 61)
			(i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 1000)))
		(i32.const 1))
	(func (export "proxy_on_http_call_response") (param i32 i32 i32 i32 i32)
		(drop (call $set_context (global.get $context)))
		(drop (if (result i32) (local.get 3)
			(then (call $reply (i32.const 403) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 4) (i32.const 0) (i32.const 0) (i32.const -1)))
			(else (call $continue (i32.const 0)))))))`

func loadGuest(t *testing.T, text string) *host.Module {
	return wasmtest.NewSpec(t, wasmtest.Assemble(t, text), "").Module
}

func TestRunCase_RunsHTTPWasmPlugin(t *testing.T) {
	module := loadGuest(t, httpWasmGuest)
	suite, err := parseSuite(t, `config = { realm = "shop" }
		[[case]]
		name = "replies or forwards"
		step = [
			{ verdict = "shed", status = 401, response_body = '{"realm":"shop"}', forwarded = false },
			{ request = { path = "/old", body = "old", fields = { X-Key = "1" } }, response = { status = 201, body = "done", fields = { X-Own = "1" } },
			  verdict = "admit", forwarded = true, path = "/new", body = "new",
			  status = 201, response_body = "done", response_fields = { X-Tag = "new", X-Own = "1" } },
		]
		[[case]]
		name = "has wrong expectations"
		config_text = "text"
		step = [{ status = 200, response_body = "other", forwarded = true }, { after = "2m" }]`)
	require.NoError(t, err)
	assert.Empty(t, suite.RunCase(module, suite.Cases[0], discard))
	assert.Equal(t, []string{
		"step 1: status: got 401, expected 200", `step 1: response_body: got "text", expected "other"`,
		"step 1: forwarded: got false, expected true",
		"step 2: after is 2m0s; expected at most 1m0s, because http-wasm and Proxy-Wasm plugins use the real clock",
	}, suite.RunCase(module, suite.Cases[1], discard))

	timings, err := suite.BenchmarkCase(module, suite.Cases[0], 0)
	require.NoError(t, err)
	assert.Equal(t, []Outcome{{exchange.Shed, 401}, {exchange.Admit, 201}}, listMeasuredOutcomes(timings))
}

func TestRunCase_RunsProxyWasmPluginWithHTTPCalls(t *testing.T) {
	module := loadGuest(t, proxyWasmGuest)
	suite, err := parseSuite(t, `upstreams = ["auth"]
		[[case]]
		name = "asks the upstream"
		step = [
			{ verdict = "admit", status = 200, forwarded = true },
			{ calls.auth = { body = "denied" }, verdict = "shed", status = 403, response_body = "auth", forwarded = false },
		]
		[[case]]
		name = "names another upstream"
		step = [{ calls.other = { status = 500 } }]`)
	require.NoError(t, err)
	assert.Empty(t, suite.RunCase(module, suite.Cases[0], discard))
	assert.Equal(t, []string{`step 1: calls: there is no upstream "other"; list it under "upstreams" at the top of the file`},
		suite.RunCase(module, suite.Cases[1], discard))

	timings, err := suite.BenchmarkCase(module, suite.Cases[0], 0)
	require.NoError(t, err)
	assert.Equal(t, []Outcome{{exchange.Admit, 200}, {exchange.Shed, 403}}, listMeasuredOutcomes(timings))
}

func listMeasuredOutcomes(timings []*Timing) (outcomes []Outcome) {
	for _, timing := range timings {
		if timing.CallCount > 0 {
			outcomes = append(outcomes, timing.Outcome)
		}
	}
	return outcomes
}

func TestBenchmarkCase_MeasuresEachPathOfStatefulPolicy(t *testing.T) {
	// The policy admits three requests, at a cost of a loop that shedding skips.
	module := wasmtest.NewSpec(t, wasmtest.AssembleNative(t, `(local.set $attacked (i32.const 10000))
		(if (i64.gt_s (call $shared_add (i32.const 1024) (i32.const 5) (i64.const 1) (i64.const 0)) (i64.const 3)) (then (return (i32.const 1))))
		(loop $spin (br_if $spin (local.tee $attacked (i32.sub (local.get $attacked) (i32.const 1)))))
		(i32.const 0)`, ""), "").Module
	suite, err := parseSuite(t, "[[case]]\nname = 'x'\nstep = [{ verdict = 'admit' }, { verdict = 'admit' }, { times = 2 }]")
	require.NoError(t, err)
	timings, err := suite.BenchmarkCase(module, suite.Cases[0], time.Millisecond)
	require.NoError(t, err)
	admit, shed := Outcome{Action: exchange.Admit}, Outcome{exchange.Shed, 503}
	require.Equal(t, []Outcome{admit, admit, admit, shed}, listMeasuredOutcomes(timings))
	for _, timing := range timings {
		assert.Equal(t, timing.Outcome == admit, timing.Fuel > 10000, "%+v", timing)
	}
}
