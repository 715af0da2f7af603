package native

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/proxy/internal/wasm/wasmtest"
)

// releasedGuest has every import of the first release's SDKs, and relies on that release's frame
// layout. It sheds with the path as its reason while its gauge is above 10. It must not be updated.
const releasedGuest = `(module
(import "tidegate" "use_frame" (func $use_frame (param i32 i32)))
(import "tidegate" "subscribe" (func $subscribe (param i32)))
(import "tidegate" "tick_every" (func $tick_every (param i64)))
(import "tidegate" "gauge_count" (func $gauge_count (result i32)))
(import "tidegate" "use_gauge" (func $use_gauge (param i32 i32) (result i32)))
(import "tidegate" "use_output" (func $use_output (param i32 i32) (result i32)))
(import "tidegate" "use_cell" (func $use_cell (param i32 i32) (result i32)))
(import "tidegate" "config_require" (func $config_require (param i32 i32)))
(import "tidegate" "config_number" (func $config_number (param i32 i32 f64) (result f64)))
(import "tidegate" "config_duration" (func $config_duration (param i32 i32 i64) (result i64)))
(import "tidegate" "config_bool" (func $config_bool (param i32 i32 i32) (result i32)))
(import "tidegate" "config_text" (func $config_text (param i32 i32 i32 i32) (result i32)))
(import "tidegate" "config_choice" (func $config_choice (param i32 i32 i32 i32) (result i32)))
(import "tidegate" "config_child" (func $config_child (param i32 i32 i32 i32 i32) (result i32)))
(import "tidegate" "config_reject" (func $config_reject (param i32 i32 i32 i32)))
(import "tidegate" "want_text" (func $want_text (param i32 i32) (result i32)))
(import "tidegate" "request_text" (func $request_text (param i32 i32 i32 i32) (result i32)))
(import "tidegate" "set_field" (func $set_field (param i32 i32 i32 i32)))
(import "tidegate" "remove_field" (func $remove_field (param i32 i32)))
(import "tidegate" "add_refusal_field" (func $add_refusal_field (param i32 i32 i32 i32)))
(import "tidegate" "set_priority" (func $set_priority (param i32)))
(import "tidegate" "set_tenant" (func $set_tenant (param i32 i32)))
(import "tidegate" "publish" (func $publish (param i32 f64)))
(import "tidegate" "shared_get" (func $shared_get (param i32 i32 i32 i32) (result i32)))
(import "tidegate" "shared_set" (func $shared_set (param i32 i32 i32 i32 i64) (result i32)))
(import "tidegate" "shared_add" (func $shared_add (param i32 i32 i64 i64) (result i64)))
(import "tidegate" "shared_delete" (func $shared_delete (param i32 i32)))
(import "tidegate" "define_metric" (func $define_metric (param i32 i32 i32) (result i32)))
(import "tidegate" "record" (func $record (param i32 f64)))
(import "tidegate" "log" (func $log (param i32 i32 i32)))
(memory (export "memory") 1)
(data (i32.const 0) ":path")
(func (export "tidegate_abi_1"))
(func (export "tidegate_configure")
  (call $use_frame (i32.const 4096) (i32.const 2048))
  (drop (call $want_text (i32.const 0) (i32.const 5))))
(func (export "tidegate_decide") (param $frame i32) (result i32)
  (i32.store16 offset=56 (local.get $frame) (i32.const 429))
  (i32.store16 offset=58 (local.get $frame) (i32.const 1))
  (i32.store offset=60 (local.get $frame) (i32.const 1500))
  (i64.store offset=64 (local.get $frame) (i64.load (i32.add (local.get $frame) (i32.load16_u offset=32 (local.get $frame)))))
  (f64.store offset=72 (local.get $frame) (f64.const 10))
  (f64.gt (f64.load (i32.add (local.get $frame) (i32.load16_u offset=24 (local.get $frame)))) (f64.const 10))))`

func TestLoad_RunsModuleOfFirstRelease(t *testing.T) {
	h := newHarness(t).install(wasmtest.NewSpec(t, wasmtest.Assemble(t, releasedGuest), ""))
	assert.Zero(t, h.decidePath("/orders"))
	h.gauge.Set(11)
	v := h.decidePath("/orders")
	assert.Equal(t, []any{429, "1.5s", "/orders", "load", 10.0}, []any{v.Status, v.RetryAfter.String(), v.Reason, v.Gauge, v.Threshold})
}
