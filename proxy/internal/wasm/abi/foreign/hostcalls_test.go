package foreign_test

import (
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
	"github.com/tidegate/tidegate/proxy/internal/wasm/wasmtest"
)

func startRequestGuest(t *testing.T, requestHeaders, keys string) host.FilterPlugin {
	return proxyWasm.start(t, buildProxyWasmGuest("0_2_1", map[string]string{"request_headers": requestHeaders}), keys)
}

type fakeConnection struct{ exchange.Connection }

func (fakeConnection) LocalAddr() net.Addr {
	return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 443}
}

func TestGetProperty_ReturnsConfiguredAndRequestValues(t *testing.T) {
	const keys = `properties = { node = { id = "n1", metadata = { Zone = "a" } }, "a.b" = [7, true] }`
	for path, expected := range map[string]string{
		"node\x00id": "n1", "node\x00metadata": "\x01\x00\x00\x00\x04\x00\x00\x00\x01\x00\x00\x00Zone\x00a\x00",
		"a\x00b\x000": "\x07\x00\x00\x00\x00\x00\x00\x00", "a\x00b\x001": "\x01", "cluster_name": "shop",
		"destination\x00address": "127.0.0.1:443", "request\x00headers\x00upgrade": "websocket",
		"request\x00headers\x00connection": "upgrade", "request\x00headers\x00content-length": "0",
	} {
		p := startRequestGuest(t, expectStatus(0, `$get_property '`+path+`'`+resultPointers)+replyWithResult, keys)
		ex := newRequest()
		ex.Connection, ex.Upgrade, ex.EmptyBody = fakeConnection{}, []byte("websocket"), true
		ex.Split = &exchange.Split{Destinations: []exchange.Destination{{Name: "shop"}}}
		assert.Equal(t, expected, string(serve(p, ex, echo).Body), path)
		assert.Empty(t, p.Status().Unsupported)
	}
}

func TestGetBuffer_ReturnsVMConfiguration(t *testing.T) {
	p := startRequestGuest(t, expectStatus(0, `$get_buffer_bytes (i32.const 6) (i32.const 0) (i32.const 99)`+resultPointers)+
		replyWithResult, "vm_config = 'text'")
	assert.Equal(t, "text", string(serve(p, newRequest(), echo).Body))
}

func TestCallForeignFunction_CompressesAndUncompresses(t *testing.T) {
	p := startRequestGuest(t, expectStatus(0, `$call_foreign_function 'compress' 'text'`+resultPointers)+
		expectStatus(0, `$call_foreign_function 'uncompress'`+result+resultPointers)+replyWithResult, "")
	assert.Equal(t, "text", string(serve(p, newRequest(), echo).Body))
}

func TestUnsupportedFeature_IsReportedOnce(t *testing.T) {
	const notFound, unimplemented = 1, 12
	for expected, code := range map[string]string{
		`property "node.id"`:             expectStatus(notFound, "$get_property 'node\x00id'"+resultPointers),
		`foreign function "f"`:           expectStatus(notFound, `$call_foreign_function 'f' ''`+resultPointers),
		`no gate has vm_id = "other"`:    expectStatus(notFound, `$resolve_shared_queue 'other' 'q' (i32.const 4096)`),
		"host function proxy_redis_call": expectStatus(unimplemented, `$redis_call '' '' (i32.const 4096)`),
		"vm_config is not set":           expectStatus(0, `$get_buffer_bytes (i32.const 6) (i32.const 0) (i32.const 9)`+resultPointers),
		"a metric beyond the limits": `(loop (i32.store16 (i32.const 5000) (local.get 2))` + // Two bytes of ASCII for each name.
			expectStatus(0, `$define_metric (i32.const 0) (i32.const 5000) (i32.const 2) (i32.const 4096)`) +
			expectStatus(0, `$increment_metric (i32.load (i32.const 4096)) (i64.const 1)`) +
			`(br_if 0 (i32.lt_u (local.tee 2 (i32.add (local.get 2) (i32.const 1))) (i32.const 1000))))`,
	} {
		p := startRequestGuest(t, code, "")
		for range 2 {
			require.NoError(t, serve(p, newRequest(), echo).err, expected)
		}
		require.Len(t, p.Status().Unsupported, 1, expected)
		assert.Contains(t, p.Status().Unsupported[0], expected)
	}
}

func TestLoad_DetectsRootIDThatSelectsNoPlugin(t *testing.T) {
	text := buildProxyWasmGuest("0_2_1", map[string]string{"configure": expectStatus(0, `$get_property 'plugin_root_id'`+resultPointers)})
	_, _, err := proxyWasm.prepare(t, text, "config = { deny = true }")
	require.ErrorContains(t, err, `with root_id = "" it never read its configuration`)
	assert.Equal(t, []string{"a root ID: root_id is not set"}, proxyWasm.start(t, text, "").Status().Unsupported)
}

func TestSharedQueue_ConnectsGatesByVMID(t *testing.T) {
	const empty = 7
	engine := host.NewEngine("")
	start := func(bodies map[string]string, keys string) host.FilterPlugin {
		module, err := engine.Load(wasmtest.Assemble(t, buildProxyWasmGuest("0_2_1", bodies)))
		require.NoError(t, err)
		p := host.NewPlugin("test", discard{}, slog.New(slog.DiscardHandler))
		version, err := p.Prepare(host.Spec{Plugin: wasmtest.ParseGateConfig(t, keys), Module: module, Load: proxyWasm.load})
		require.NoError(t, err)
		p.Install(version)
		t.Cleanup(func() { require.NoError(t, p.Close()) })
		return host.FilterPlugin{Plugin: p}
	}
	start(map[string]string{
		"configure": expectStatus(0, `$register_shared_queue 'q' (i32.const 4096)`),
		"queue_ready": expectStatus(0, `$dequeue_shared_queue (local.get 1)`+resultPointers) +
			expectStatus(empty, `$dequeue_shared_queue (local.get 1) (i32.const 5000) (i32.const 5004)`) +
			expectStatus(0, `$set_shared_data 'last'`+result+`(i32.const 0)`),
	}, "vm_id = 'receiver'\nshared = '1KiB'")
	reader := start(map[string]string{
		"request_headers": `(drop (call $get_shared_data 'last'` + resultPointers + `(i32.const 5000)))` + replyWithResult,
	}, "vm_id = 'receiver'\nshared = '1KiB'")
	sender := start(map[string]string{"request_headers": expectStatus(0, `$resolve_shared_queue 'receiver' 'q' (i32.const 5000)`) +
		expectStatus(0, `$get_header_map_value (i32.const 0) 'item'`+resultPointers) +
		expectStatus(0, `$enqueue_shared_queue (i32.load (i32.const 5000))`+result)}, "")

	for i := range 20 { // More than fit in the store at once.
		item := fmt.Sprint("item ", i)
		require.NoError(t, serve(sender, newRequest("Item", item), echo).err)
		testkit.WaitUntil(t, "the item is consumed", func() bool { return string(serve(reader, newRequest(), echo).Body) == item })
	}
	require.ErrorIs(t, serve(sender, newRequest("Item", strings.Repeat("x", 1024)), echo).err, exchange.ErrRefused)
	assert.EqualValues(t, 1, reader.Status().SharedRefused)
}

func TestHigress_PausedHeadersWaitForBodyCallback(t *testing.T) {
	p := proxyWasm.start(t, buildProxyWasmGuest("0_2_100", map[string]string{
		"request_headers": `(return (i32.const 1))`,
		"request_body": `(if (i32.eqz (local.get 2)) (then (return (i32.const 1))))` +
			expectStatus(0, `$get_buffer_bytes (i32.const 0) (i32.const 0) (local.get 1)`+resultPointers) +
			expectStatus(0, `$replace_header_map_value (i32.const 0) 'x-body'`+result),
	}), "")
	ex := newRequest()
	ex.Body, ex.BodyLength = iotest.OneByteReader(strings.NewReader("text")), httpmsg.UnknownLength
	assert.Equal(t, "text", serve(p, ex, echo).getHeader("x-body"))
}

func TestRequestEdits_SelectRouteAgainAsOriginalHostDoes(t *testing.T) {
	setHeader := func(pair string) string { return expectStatus(0, `$replace_header_map_value (i32.const 0) `+pair) }
	for _, c := range []struct {
		abi
		code, keys, expected string
	}{
		{proxyWasm, setHeader(`':path' '/new'`), "", "/new true true"},
		{proxyWasm, setHeader(`':authority' 'other'`), "", "/ true true"},
		{proxyWasm, setHeader(`':path' '/?query'`), "", "/?query false true"},
		{proxyWasm, setHeader(`':path' '/new'`), "reroute = 'off'", "/new false true"},
		{proxyWasm, setHeader(`':path' '/new'`) + expectStatus(0, `$set_property 'clear_route_cache' 'off'`), "", "/new false true"},
		{proxyWasm, expectStatus(0, `$remove_header_map_value (i32.const 0) 'upgrade'`), "", "/ false false"},
		{httpWasm, `(call $set_uri '/new')`, "", "/new false true"},
		{httpWasm, `(call $set_uri '/new')`, "reroute = 'on'", "/new true true"},
		{httpWasm, `(call $set_uri '?a=1')`, "", "/?a=1 false true"},
		{httpWasm, `(call $set_uri 'http://other/new?a=1')`, "", "/new?a=1 false true"},
		{httpWasm, `(call $set_uri '/new?to=http://other/')`, "", "/new?to=http://other/ false true"},
	} {
		text := buildHTTPWasmGuest(c.code, "")
		if c.name == proxyWasm.name {
			text = buildProxyWasmGuest("0_2_1", map[string]string{"request_headers": c.code})
		}
		ex := newRequest()
		ex.RawPath, ex.Upgrade = root, []byte("websocket")
		next := handler(func(ex *exchange.Exchange, _ exchange.ResponseWriter) error {
			return fmt.Errorf("%s %t %t", ex.Target, ex.NeedsRouting, ex.Upgrade != nil)
		})
		assert.EqualError(t, serve(c.start(t, text, c.keys), ex, next).err, c.expected, c.code)
	}
}

func TestHTTPWasm_PassesEmptyConfigTableAsJSON(t *testing.T) {
	text := buildHTTPWasmGuest(`(call $write_body (i32.const 1) (i32.const 4096) (call $get_config (i32.const 4096) (i32.const 99)))
		(return (i64.const 0))`, "")
	for keys, expected := range map[string]string{"config = {}": "{}", "": ""} {
		assert.Equal(t, expected, string(serve(httpWasm.start(t, text, keys), newRequest(), echo).Body))
	}
}
