package wasmtest

import (
	"fmt"
	"strings"
)

// HostileImports declares the imports that hostile guests need. It must precede an ABI's own imports in a module.
const HostileImports = `
(import "wasi_snapshot_preview1" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))
(import "wasi_snapshot_preview1" "poll_oneoff" (func $poll_oneoff (param i32 i32 i32 i32) (result i32)))
(import "wasi_snapshot_preview1" "random_get" (func $random_get (param i32 i32) (result i32)))`

// A HostileGuest is ABI-independent guest code that must trap.
type HostileGuest struct {
	Name string
	// Definitions declares the function $attack, without parameters or results, and its dependencies.
	// The module must have a memory of at least one page, without a maximum.
	Definitions string
	// Error is a substring of the expected error message.
	Error string
}

// ListHostileGuests returns the guests that every ABI must stop.
func ListHostileGuests() []HostileGuest {
	const (
		fuel    = "out of fuel"
		growAll = `(loop (br_if 0 (i32.ne (memory.grow (i32.const 128)) (i32.const -1))))`
	)
	attack := func(body string) string { return "(func $attack " + body + ")" }
	forever := func(body string) string { return "(loop " + body + " (br 0))" }
	return []HostileGuest{
		{"endless loop", attack(forever("")), fuel},
		{"endless recursion", attack("(call $attack)"), "call stack too deep"},
		{"call tree without loops", buildCallTree(60), fuel},
		{"huge fills", attack("(drop (memory.grow (i32.const 128)))" + forever("(memory.fill (i32.const 0) (i32.const 1) (i32.const 0x800000))")), fuel},
		{"growing memory", attack(growAll + "unreachable"), "of memory in use"},
		{"growing a table", "(table $t 1 funcref)" + attack(
			"(loop (br_if 0 (i32.ne (table.grow $t (ref.null func) (i32.const 4096)) (i32.const -1)))) unreachable"), "unreachable"},
		{"sleeping", attack("(memory.fill (i32.const 0) (i32.const 0) (i32.const 48)) (i64.store (i32.const 24) (i64.const 3600000000000))" +
			"(drop (call $poll_oneoff (i32.const 0) (i32.const 64) (i32.const 1) (i32.const 128)))"), fuel},
		{"wild load", attack("(drop (i32.load (i32.const -8)))"), "out of bounds"},
		{"bad pointer", attack("(drop (call $random_get (i32.const -16) (i32.const 64)))"), "pointer out of bounds"},
		{"random flood", attack(forever("(drop (call $random_get (i32.const 0) (i32.const 65536)))")), fuel},
		{"log flood", attack("(i64.store (i32.const 0) (i64.const 0x200000010)) (i32.store16 (i32.const 16) (i32.const 0x0a21))" +
			forever("(drop (call $fd_write (i32.const 2) (i32.const 0) (i32.const 1) (i32.const 32)))")), fuel},
	}
}

// buildCallTree returns an $attack function that makes 2^depth calls.
func buildCallTree(depth int) string {
	var text strings.Builder
	text.WriteString("(func $level0)")
	for i := range depth {
		fmt.Fprintf(&text, "(func $level%d (call $level%d) (call $level%[2]d))", i+1, i)
	}
	fmt.Fprintf(&text, "(func $attack (call $level%d))", depth)
	return text.String()
}
