package wasmtest

import "testing"

// AssembleNative assembles a guest for the native ABI. decide is the body of tidegate_decide, with the locals
// $frame and $attacked (whether the path starts with "/x"). definitions is inserted after the imports.
func AssembleNative(t testing.TB, decide, definitions string) []byte {
	t.Helper()
	return Assemble(t, `(module `+HostileImports+`
(import "tidegate" "use_frame" (func $use_frame (param i32 i32)))
(import "tidegate" "want_text" (func $want_text (param i32 i32) (result i32)))
(import "tidegate" "set_field" (func $set_field (param i32 i32 i32 i32)))
(import "tidegate" "shared_add" (func $shared_add (param i32 i32 i64 i64) (result i64)))
(import "tidegate" "log" (func $log (param i32 i32 i32)))
`+definitions+`
(memory (export "memory") 1)
(data (i32.const 1024) ":path\0d\0ahost")
(func (export "tidegate_abi_1"))
(func (export "tidegate_configure")
  (call $use_frame (i32.const 4096) (i32.const 2048))
  (drop (call $want_text (i32.const 1024) (i32.const 5))))
(func (export "tidegate_decide") (param $frame i32) (result i32) (local $attacked i32)
  (local.set $attacked (i32.eq (i32.const 0x782f)
    (i32.load16_u (i32.load (i32.add (local.get $frame) (i32.load16_u offset=32 (local.get $frame)))))))
  `+decide+`))`)
}
