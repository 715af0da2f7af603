package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/http-wasm/http-wasm-host-go/tck"
	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/proxy/internal/wasm/wasmtest"
)

func TestHTTPWasm_PassesConformanceKit(t *testing.T) {
	t.Parallel()
	backend := httptest.NewServer(tck.BackendHandler())
	t.Cleanup(backend.Close)
	n := nodetest.Start(t, formatPluginBaseConfig(backend.URL)+strings.Replace(formatPluginRoute(t, "kit", tck.GuestWASM, ""), "'/kit'", "'/'", 1))
	for name, enable := range map[string]func(*http.Protocols, bool){
		"HTTP/1.1": (*http.Protocols).SetHTTP1, "HTTP/2": (*http.Protocols).SetUnencryptedHTTP2,
	} {
		transport := &http.Transport{Protocols: new(http.Protocols)}
		enable(transport.Protocols, true)
		t.Cleanup(transport.CloseIdleConnections)
		t.Run(name, func(t *testing.T) { tck.Run(t, &http.Client{Transport: transport}, n.URL) })
	}
}

// assembleHTTPWasmGuest builds a module from the WAT bodies of handle_request and handle_response. In them, 'text'
// expands to a pointer and a length, $n is an i32 local, and memory from offset 4096 is unused.
func assembleHTTPWasmGuest(t *testing.T, request, response string) []byte {
	var imports, data strings.Builder
	for name, signature := range map[string]string{
		"enable_features": "i32) (result i32", "get_config": "i32 i32) (result i32", "set_method": "i32 i32", "set_uri": "i32 i32",
		"get_header_names": "i32 i32 i32) (result i64", "get_header_values": "i32 i32 i32 i32 i32) (result i64",
		"set_header_value": "i32 i32 i32 i32 i32", "read_body": "i32 i32 i32) (result i64", "write_body": "i32 i32 i32",
		"get_status_code": ") (result i32", "set_status_code": "i32",
	} {
		fmt.Fprintf(&imports, `(import "http_handler" "%s" (func $%[1]s (param %s)))`, name, signature)
	}
	code := regexp.MustCompile(`'[^']*'`).ReplaceAllStringFunc(
		`(func (export "handle_request") (result i64) (local $n i32) `+request+` (i64.const 1))
		(func (export "handle_response") (param i32 i32) (local $n i32) `+response+`)`,
		func(quoted string) string {
			offset := data.Len()
			for _, c := range []byte(quoted[1 : len(quoted)-1]) {
				fmt.Fprintf(&data, `\%02x`, c)
			}
			return fmt.Sprintf("(i32.const %d) (i32.const %d)", offset/3, len(quoted)-2)
		})
	return wasmtest.Assemble(t, `(module `+imports.String()+`(memory (export "memory") 2) (data (i32.const 0) "`+data.String()+`")`+code+`)`)
}

func TestHTTPWasm_SupportsHostFunctions(t *testing.T) {
	t.Parallel()
	const (
		reply  = `(call $write_body (i32.const 1) (i32.const 4096) (local.get $n)) (return (i64.const 0))`
		refuse = `(call $set_status_code (i32.const 429)) (call $write_body (i32.const 1) 'slow down') (return (i64.const 0))`
	)
	formatRoute := func(name, request, response, keys string) string {
		return formatPluginRoute(t, name, assembleHTTPWasmGuest(t, request, response), keys)
	}
	formatReadBody := func(kind, size int) string {
		return fmt.Sprintf(`(local.set $n (i32.wrap_i64 (call $read_body (i32.const %d) (i32.const 4096) (i32.const %d))))`, kind, size)
	}
	formatWrapBody := func(kind int) string {
		return formatReadBody(kind, 60000) + fmt.Sprintf(`(call $write_body (i32.const %d) '<')
			(call $write_body (i32.const %[1]d) (i32.const 4096) (local.get $n)) (call $write_body (i32.const %[1]d) '>')`, kind)
	}
	n := nodetest.Start(t, formatPluginBaseConfig(startEchoService(t))+
		formatRoute("config", `(local.set $n (call $get_config (i32.const 4096) (i32.const 100)))`+reply, "", "config = { a = [1, 'b'] }")+
		formatRoute("names", `(local.set $n (i32.wrap_i64 (call $get_header_names (i32.const 0) (i32.const 4096) (i32.const 1000))))`+reply, "", "")+
		formatRoute("gauge", `(local.set $n (i32.wrap_i64 (call $get_header_values (i32.const 0) ':gauge:load' (i32.const 4096) (i32.const 100))))`+reply, "", "gauges = ['load']")+
		formatRoute("refuse", refuse, "", "")+formatRoute("shadow", refuse, "", "mode = 'shadow'")+
		formatRoute("rewrite", `(call $set_method 'PUT') (call $set_uri '/new?q') (call $set_header_value (i32.const 0) 'host' 'inner')
			(call $set_header_value (i32.const 0) 'content-length' '1') (call $set_header_value (i32.const 1) 'x-early' 'yes')`,
			`(call $set_header_value (i32.const 1) 'x-late' 'yes')`, "")+
		formatRoute("inject", "(call $set_header_value (i32.const 0) 'x' 'a\r\nb: c')", "", "")+
		formatRoute("prefix", `(call $write_body (i32.const 1) 'first ')`, "", "")+
		formatRoute("peek", formatReadBody(0, 3), "", "")+
		formatRoute("trap", formatReadBody(0, 3)+"(unreachable)", "", "on_error = 'admit'")+
		formatRoute("request", formatWrapBody(0), "", "max_body = '1KiB'")+
		formatRoute("response", `(drop (call $enable_features (i32.const 6)))`, formatWrapBody(1)+`(call $set_status_code (i32.add (call $get_status_code) (i32.const 1)))`, "max_body = '1KiB'")+
		formatRoute("trailers", `(call $set_header_value (i32.const 2) 'x-more' 'in')`, `(call $set_header_value (i32.const 3) 'x-last' 'out')`, ""))
	post := func(path, body string, headers ...string) nodetest.Response {
		return n.Do("POST", n.URL+path, body, headers...)
	}
	large := strings.Repeat("0123456789", 300_000)

	assert.JSONEq(t, `{"a": [1, "b"]}`, n.Get("/config").Body)
	assert.Regexp(t, "^content-length\x00host\x00user-agent\x00.*\x00x-twice\x00$", post("/names", "a", "X-Twice", "1", "X-Twice", "2").Body)
	assert.Empty(t, n.Get("/gauge").Body, "the gauge is stale")
	n.MustCallAPI("PUT", "/api/v1/gauges/load", `{"value": 2.5}`)
	assert.Equal(t, "2.5\x00", n.Get("/gauge").Body)
	waitForVerdicts(t, n, "gauge", "2 admitted, 0 shed, 0 refused")

	refused := n.Get("/refuse")
	assert.Equal(t, "429 slow down", fmt.Sprint(refused.Status, " ", refused.Body))
	waitForVerdicts(t, n, "refuse", "0 admitted, 1 shed, 1 refused")
	assert.JSONEq(t, `["shed", 429]`, n.MustCallAPI("POST", "/api/v1/explain", `{"url": "http://x/refuse"}`).JSON("[verdict,status]").Raw)
	assert.Equal(t, "body", post("/shadow", "body").Body)
	assert.EqualValues(t, 1, n.GetItem("gates", "shadow").Get("shadowed").Int())

	rewritten := post("/rewrite", "body")
	assert.Equal(t, "body", rewritten.Body)
	assert.Subset(t, rewritten.Header, http.Header{"X-Got": {"PUT /new?q 4"}, "X-Got-Host": {"inner"}, "X-Early": {"yes"}, "X-Late": {"yes"}})
	assert.Equal(t, http.StatusOK, n.Do("HEAD", n.URL+"/rewrite", "").Status)
	assert.Equal(t, http.StatusServiceUnavailable, n.Get("/inject").Status)
	assert.Contains(t, n.GetItem("plugins", "inject").Get("last_failure.error").String(), "control character")

	assert.Equal(t, "first second", post("/prefix", "second").Body)
	assert.True(t, post("/peek", large).Body == large, "a partially read body is forwarded completely")
	assert.Equal(t, "abcdef", post("/trap", "abcdef").Body)
	assert.Equal(t, "<abc>", post("/request", "abc").Body)
	assert.Equal(t, http.StatusRequestEntityTooLarge, post("/request", large[:1025]).Status)
	assert.Zero(t, n.GetItem("plugins", "request").Get("failures").Int(), "a client error is not a plugin failure")

	wrapped := post("/response", "abc", "Connection", "upgrade", "Upgrade", "ignored")
	assert.Equal(t, "201 <abc>", fmt.Sprint(wrapped.Status, " ", wrapped.Body))
	assert.Subset(t, postChunked(t, n.URL+"/trailers", "abc").Header, http.Header{"Trailer-X-Sum": {"7"}, "Trailer-X-More": {"in"}, "Trailer-X-Last": {"out"}})
	assert.Equal(t, "yes", echoAfterUpgrade(t, n.URL+"/rewrite").Get("X-Late"))
}
