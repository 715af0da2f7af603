package foreign_test

import (
	"fmt"
	"regexp"
	"strings"
)

// expandStrings replaces each 'text' in code with a pointer and a length, and appends the memory that holds
// those texts. Memory from offset 4096 is unused.
func expandStrings(code string) string {
	var data strings.Builder
	code = regexp.MustCompile(`'[^']*'`).ReplaceAllStringFunc(code, func(quoted string) string {
		offset := data.Len() / len(`\00`)
		for _, c := range []byte(quoted[1 : len(quoted)-1]) {
			fmt.Fprintf(&data, `\%02x`, c)
		}
		return fmt.Sprintf("(i32.const %d) (i32.const %d)", offset, len(quoted)-2)
	})
	return code + `(memory (export "memory") 1) (data (i32.const 0) "` + data.String() + `")`
}

// buildHTTPWasmGuest returns a module with the given bodies of handle_request and handle_response.
func buildHTTPWasmGuest(request, response string) string {
	var text strings.Builder
	for _, declaration := range []string{
		"enable_features i32) (result i32", "get_config i32 i32) (result i32", "set_uri i32 i32", "set_status_code i32",
		"set_header_value i32 i32 i32 i32 i32", "read_body i32 i32 i32) (result i64", "write_body i32 i32 i32",
	} {
		name, signature, _ := strings.Cut(declaration, " ")
		fmt.Fprintf(&text, `(import "http_handler" "%s" (func $%[1]s (param %s)))`, name, signature)
	}
	return "(module " + text.String() + expandStrings(`(func (export "handle_request") (result i64) `+request+` (i64.const 1))
		(func (export "handle_response") (param i32 i32) `+response+`)`) + ")"
}

// buildProxyWasmGuest returns a module of an ABI version with the given bodies of callbacks, by name. Host functions
// and callbacks are named without their prefixes. A host function can return a buffer through `resultPointers`,
// which `result` then pushes. The module also imports from WASI preview 0, as AssemblyScript's do.
func buildProxyWasmGuest(version string, bodies map[string]string) string {
	var imports, code strings.Builder
	imports.WriteString(`(import "wasi_unstable" "proc_exit" (func (param i32)))`)
	for name, parameterCount := range map[string]int{
		"replace_header_map_value": 5, "get_header_map_value": 5, "remove_header_map_value": 3, "send_local_response": 8,
		"get_property": 4, "set_property": 4, "get_buffer_bytes": 5, "call_foreign_function": 6, "define_metric": 4, "redis_call": 5,
		"register_shared_queue": 3, "resolve_shared_queue": 5, "enqueue_shared_queue": 3, "dequeue_shared_queue": 3,
		"get_shared_data": 5, "set_shared_data": 5,
	} {
		fmt.Fprintf(&imports, `(import "env" "proxy_%s" (func $%[1]s (param%s) (result i32)))`, name, strings.Repeat(" i32", parameterCount))
	}
	imports.WriteString(`(import "env" "proxy_increment_metric" (func $increment_metric (param i32 i64) (result i32)))`)
	for name, body := range bodies {
		format := `(param i32 i32 i32) (result i32) %s (i32.const 0)`
		switch name {
		case "configure":
			format = `(param i32 i32) (result i32) %s (i32.const 1)`
		case "queue_ready":
			format = `(param i32 i32) %s`
		}
		fmt.Fprintf(&code, `(func (export "proxy_on_%s") `+format+`)`, name, body)
	}
	return "(module " + imports.String() + expandStrings(code.String()) + `(func (export "proxy_abi_version_` + version + `"))
		(func (export "malloc") (param i32) (result i32) (i32.const 8192))
		(func $expect (param i32 i32) (if (i32.ne (local.get 0) (local.get 1)) (then unreachable))))`
}

const (
	resultPointers = ` (i32.const 4096) (i32.const 4100) `
	result         = ` (i32.load (i32.const 4096)) (i32.load (i32.const 4100)) `
	// replyWithResult sends the latest result as the body of a local reply.
	replyWithResult = `(drop (call $send_local_response (i32.const 200) ''` + result + `'' (i32.const -1)))`
)

// expectStatus returns code that traps unless the host call returns status.
func expectStatus(status int, call string) string {
	return fmt.Sprintf("(call $expect (i32.const %d) (call %s))", status, call)
}
