package fuel_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/http-wasm/http-wasm-host-go/tck"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tetratelabs/wazero"

	"github.com/tidegate/tidegate/proxy/internal/wasm/fuel"
)

func TestFuel_StopsUnboundedWork(t *testing.T) {
	var tree strings.Builder
	for i := range 60 {
		fmt.Fprintf(&tree, "(func $t%d (call $t%d) (call $t%[2]d))", i, i+1)
	}
	for name, body := range map[string]string{
		"empty loop":             `(loop (br 0))`,
		"loop by table":          `(loop (br_table 0 0 (i32.const 1)))`,
		"loop with a parameter":  `(i32.const 0) (loop (param i32) (br 0))`,
		"nested loops":           `(loop (loop (br 1)))`,
		"loop of calls":          `(loop (call $t60) (br 0))`,
		"loop that skips a call": `(loop (br_if 0 (i32.const 1)) (call $t60))`,
		"loop of indirect calls": `(loop (call_indirect (i32.const 0)) (br 0))`,
		"call tree":              `(call $t0)`,
		"memory.fill":            `(memory.fill (i32.const 0) (i32.const 1) (i32.const 0x1000000))`,
		"memory.copy":            `(memory.copy (i32.const 0) (i32.const 1) (i32.const 0xffffff))`,
		"table.fill":             strings.Repeat(`(table.fill 0 (i32.const 0) (ref.null func) (i32.const 100000))`, 11),
		"table.copy":             strings.Repeat(`(table.copy (i32.const 0) (i32.const 1) (i32.const 99999))`, 11),
		"wrapping the counter":   strings.Repeat(`(drop (table.grow 0 (ref.null func) (i32.const -1)))`, 256),
	} {
		t.Run(name, func(t *testing.T) {
			g := startMetered(t, `(module (memory 256) (table 100000 funcref) (elem (i32.const 0) $t60) (func $t60)`+
				tree.String()+`(func (export "run") `+body+`))`, fuel.Limits{})
			_, _, err := callWithBudget(t, g, 1_000_000, "run")
			assert.ErrorIs(t, err, fuel.ErrOutOfFuel)
		})
	}
}

// A guest must not execute long code paths for only the cost of their entry charges.
func TestFuel_BoundsExecutedInstructions(t *testing.T) {
	const work = `(global.set $n (i32.add (global.get $n) (i32.const 4)))` // Four instructions.
	for name, body := range map[string]string{
		"long body":         strings.Repeat(work, 5000),
		"skipped charges":   strings.Repeat(`(block (br 0) `+strings.Repeat(work, 70)+`)`+strings.Repeat(work, 50), 50),
		"cheap branch":      strings.Repeat(`(if (i32.const 1) (then `+strings.Repeat(work, 60)+`) (else (loop)))`, 50),
		"between the loops": strings.Repeat(`(loop)`+strings.Repeat(work, 60), 50),
		"between the calls": strings.Repeat(`(call $nothing)`+strings.Repeat(work, 60), 50),
	} {
		t.Run(name, func(t *testing.T) {
			g := startMetered(t, `(module (global $n (export "n") (mut i32) (i32.const 0)) (func $nothing)
				(func (export "run") (loop `+body+` (br 0))))`, fuel.Limits{})
			_, used, err := callWithBudget(t, g, 1_000_000, "run")
			require.ErrorIs(t, err, fuel.ErrOutOfFuel)
			assert.InEpsilon(t, used, g.ExportedGlobal("n").Get(), 0.5)
		})
	}
}

func TestStackLimit_BoundsRecursionByFrameSize(t *testing.T) {
	const limit, overshoot = stackBytes, 1 << 20
	for _, locals := range []int{0, 10, 1000} {
		g := startMetered(t, `(module (global $depth (export "depth") (mut i32) (i32.const 0))
			(func $down (export "run") (local `+strings.Repeat("v128 ", locals)+`)
				(global.set $depth (i32.add (global.get $depth) (i32.const 1))) (call $down)))`, fuel.Limits{})
		_, _, err := callWithBudget(t, g, unlimitedFuel, "run")
		require.ErrorIs(t, err, fuel.ErrStackOverflow)
		bytes := int(g.ExportedGlobal("depth").Get()) * (64 + 16*locals)
		assert.Greater(t, bytes, limit*9/10)
		assert.LessOrEqual(t, bytes, limit+overshoot)
	}
}

func TestStackLimit_CreditsFrameOnEveryExit(t *testing.T) {
	g := startMetered(t, `(module (func $leaf)
		(func $exit (param $how i32) (result i32 i64) (call $leaf)
			(block (block (block (br_table 0 1 2 (local.get $how)))
				(return (i32.const 1) (i64.const 1)))
				(br 1 (i32.const 1) (i64.const 1)))
			(i32.const 1) (i64.const 1))
		(func (export "run") (param $n i32) (loop
			(call $exit (i32.rem_u (local.get $n) (i32.const 3))) (drop) (drop)
			(br_if 0 (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))))`, fuel.Limits{})
	_, _, err := callWithBudget(t, g, unlimitedFuel, "run", 100_000)
	assert.NoError(t, err)
}

func TestTableLimit_IsSharedByAllTables(t *testing.T) {
	g := startMetered(t, `(module (table $a 10 funcref) (table $b 0 4000000000 externref) (table $c 0 5 funcref)
		(func (export "run") (result i32 i32 i32)
			(loop (br_if 0 (i32.ge_s (table.grow $a (ref.null func) (i32.const 1)) (i32.const 0))))
			(loop (br_if 0 (i32.ge_s (table.grow $b (ref.null extern) (i32.const 1)) (i32.const 0))))
			(loop (br_if 0 (i32.ge_s (table.grow $c (ref.null func) (i32.const 1)) (i32.const 0))))
			(table.size $a) (table.size $b) (table.size $c)))`, fuel.Limits{TableElements: 100})
	sizes, _, err := callWithBudget(t, g, unlimitedFuel, "run")
	require.NoError(t, err)
	assert.Equal(t, []uint64{40, 30, 5}, sizes)
}

func TestRewrite_ExportsMeteredStartFunction(t *testing.T) {
	g := startMetered(t, `(module (func $spin (loop (br 0))) (start $spin))`, fuel.Limits{})
	_, _, err := callWithBudget(t, g, 1000, fuel.StartExport)
	assert.ErrorIs(t, err, fuel.ErrOutOfFuel)
}

func TestFuel_IsDeterministic(t *testing.T) {
	g := startMetered(t, `(module (func (export "run") (param i32)
		(loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1)))))))`, fuel.Limits{})
	_, needed, err := callWithBudget(t, g, 60_000, "run", 1000)
	require.NoError(t, err)
	assert.InEpsilon(t, 5*1000, needed, 0.05)
	_, _, err = callWithBudget(t, g, needed, "run", 1000)
	require.NoError(t, err)
	_, _, err = callWithBudget(t, g, needed-1, "run", 1000)
	assert.ErrorIs(t, err, fuel.ErrOutOfFuel)
}

func TestMeter_ChargeDeductsFromBudget(t *testing.T) {
	meter := fuel.NewMeter(startMetered(t, `(module)`, fuel.Limits{}), stackBytes)
	assert.Zero(t, meter.Remaining())
	meter.SetBudget(100)
	assert.True(t, meter.Charge(100))
	assert.False(t, meter.Charge(1<<62))
	assert.False(t, meter.Charge(0))
	assert.ErrorIs(t, meter.WrapError(assert.AnError), fuel.ErrOutOfFuel)
}

func TestMeter_AddSaturates(t *testing.T) {
	meter := fuel.NewMeter(startMetered(t, `(module)`, fuel.Limits{}), stackBytes)
	meter.SetBudget(100)
	assert.EqualValues(t, 50, meter.Add(50))
	assert.EqualValues(t, 150, meter.Remaining())
	budget := meter.SetBudget(unlimitedFuel)
	assert.Zero(t, meter.Add(1<<20))
	assert.Equal(t, budget, meter.Remaining())
}

func TestListGlobals_DetectsStateThatCannotBeCopied(t *testing.T) {
	for definitions, expected := range map[string]bool{
		`(global i32 (i32.const 1)) (global (mut f64) (f64.const 2))`:          true,
		`(global (mut funcref) (ref.null func))`:                               false,
		`(global (mut v128) (v128.const i64x2 0 0))`:                           false,
		`(table 1 funcref) (func (table.set 0 (i32.const 0) (ref.null func)))`: false,
	} {
		globals, isRestorable := fuel.ListGlobals(startMetered(t, "(module "+definitions+")", fuel.Limits{}))
		assert.Equal(t, expected, isRestorable, definitions)
		assert.Equal(t, expected, len(globals) == 1, definitions)
	}
}

func TestRewrite_KeepsFunctionNames(t *testing.T) {
	g := startMetered(t, `(module (func $inner (unreachable)) (func $outer (export "run") (call $inner)))`, fuel.Limits{})
	_, _, err := callWithBudget(t, g, 1000, "run")
	require.NotErrorIs(t, err, fuel.ErrOutOfFuel)
	assert.Regexp(t, `\.inner\(\)\s+\.outer\(\)`, err.Error())
}

// The guest's loop ends only when Go writes to its memory, after a full garbage collection.
func TestYield_AllowsGarbageCollectionDuringLoop(t *testing.T) {
	r := newRuntime(t, wazero.NewRuntimeConfig())
	var running atomic.Bool
	_, err := r.NewHostModuleBuilder("host").NewFunctionBuilder().
		WithFunc(func(context.Context) { running.Store(true) }).Export("begin").Instantiate(t.Context())
	require.NoError(t, err)
	g := instantiate(t, r, rewrite(t, assemble(t, `(module (import "host" "begin" (func $begin)) (memory 1)
		(func (export "run") (call $begin) (loop (br_if 0 (i32.eqz (i32.load (i32.const 0)))))))`), fuel.Limits{}))
	stop, _ := g.Memory().Read(0, 1)
	go func() {
		for !running.Load() {
			runtime.Gosched()
		}
		runtime.GC()
		stop[0] = 1
	}()
	_, _, err = callWithBudget(t, g, unlimitedFuel, "run")
	assert.NoError(t, err)
}

func TestRewrite_RejectsInvalidModules(t *testing.T) {
	const header = "\x00asm\x01\x00\x00\x00"
	text := func(module string, flags ...string) string { return string(assemble(t, module, flags...)) }
	for name, c := range map[string]struct{ module, expectedError string }{
		"text":              {"(module)", "not a WebAssembly module"},
		"a component":       {"\x00asm\x0d\x00\x01\x00", "not a WebAssembly module"},
		"half a file":       {string(tck.GuestWASM[:5000]), "is the file complete?"},
		"an absurd count":   {header + "\x01\x05\xff\xff\xff\xff\x0f", "is the file complete?"},
		"the added global":  {text(`(module (func (global.set 0 (i64.const 9))))`, "--no-check"), "invalid module"},
		"an export of it":   {text(`(module (export "mine" (global 0)))`, "--no-check"), "invalid module"},
		"an added function": {text(`(module (func (call 1)))`, "--no-check"), "function 1 does not exist"},
		"an added label":    {text(`(module (func (br 1)))`, "--no-check"), "label 1 does not exist"},
		"the added memory":  {text(`(module (func (drop (memory.size))))`, "--no-check"), "invalid module"},
		"a reserved name":   {text(`(module (func (export "tidegate:start")))`), "reserved name"},
		"tail calls":        {text(`(module (func (return_call 0)))`, "--enable-tail-call"), "instruction 0x12 is not part of"},
		"threads":           {text(`(module (memory 1) (func (atomic.fence)))`, "--enable-threads"), "instruction 0xfe is not part of"},
		"exceptions":        {text(`(module (tag) (func (throw 0)))`, "--enable-exceptions"), "section 13"},
		"imported memory":   {text(`(module (import "env" "memory" (memory 1)))`), "must define its own memory"},
		"a huge table":      {text(`(module (table 10000000 funcref))`), "10000000 elements, but the limit is 131072"},
		"too many locals":   {text(`(module (func (local ` + strings.Repeat("i32 ", 50_001) + `)))`), "the limit is 50000"},
	} {
		_, err := fuel.Rewrite(t.Context(), []byte(c.module), fuel.Limits{})
		assert.ErrorContains(t, err, c.expectedError, name)
	}
}
