package fuel_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"pgregory.net/rapid"

	"github.com/tidegate/tidegate/proxy/internal/wasm/fuel"
)

// A moduleGenerator generates modules in which every rewritten construct can nest in every other.
// They terminate, because each backward branch and each call decrements the global $steps.
type moduleGenerator struct {
	*rapid.T
	labels []label // Innermost last.
}

type label struct{ loop, hasResult bool }

const (
	functions   = 3
	consumeStep = `(global.set $steps (i32.sub (global.get $steps) (i32.const 1))) (i32.gt_s (global.get $steps) (i32.const 0))`
)

func (p *moduleGenerator) drawInt(n int) int { return rapid.IntRange(0, n-1).Draw(p.T, "") }

func (p *moduleGenerator) module() string {
	text := `(module (memory (export "memory") 1) (table funcref (elem 0 1 2)) (data "0123456789abcdef")
		(global $steps (export "steps") (mut i32) (i32.const 3000))`
	for i := range functions {
		text += fmt.Sprintf(`(func (export "f%d") (param i32) (result i32) (local i32 i32) %s)`,
			i, p.drawBlockBody(label{hasResult: true}, 4))
	}
	return text + ")"
}

// drawBlockBody generates the instructions of a block with label l.
func (p *moduleGenerator) drawBlockBody(l label, depth int) string {
	p.labels = append(p.labels, l)
	defer func() { p.labels = p.labels[:len(p.labels)-1] }()
	var text strings.Builder
	for range p.drawInt(4) {
		text.WriteString(p.statement(depth - 1))
	}
	if l.loop {
		text.WriteString(`(br_if 0 (i32.and ` + consumeStep + ` (i32.ne (i32.const 0) (i32.and (global.get $steps) (i32.const 15)))))`)
	}
	if l.hasResult {
		text.WriteString(p.value(depth - 1))
	}
	return text.String()
}

// targets lists the labels of the blocks that a jump may leave, with or without
// a value.
func (p *moduleGenerator) targets(hasResult bool) (labels []string) {
	for i, l := range slices.Backward(p.labels) {
		if !l.loop && l.hasResult == hasResult {
			labels = append(labels, fmt.Sprint(len(p.labels)-1-i))
		}
	}
	return labels
}

func (p *moduleGenerator) statement(depth int) string {
	value := func() string { return p.value(depth - 1) }
	address := func() string { return `(i32.and ` + value() + ` (i32.const 1023))` }
	switch kind := p.drawInt(12); {
	case depth <= 0 || kind == 0:
		return fmt.Sprintf(`(local.set %d %s)`, p.drawInt(3), value())
	case kind == 1:
		return `(i32.store ` + address() + value() + `)`
	case kind == 2:
		return `(` + []string{"memory.fill", "memory.copy"}[p.drawInt(2)] + address() + address() + address() + `)`
	case kind == 3:
		return `(memory.init 0 ` + address() + `(i32.const 2) (i32.const 9))`
	case kind == 4:
		return `(block ` + p.drawBlockBody(label{}, depth) + `)`
	case kind == 5:
		return `(if ` + value() + `(then ` + p.drawBlockBody(label{}, depth) + `) (else ` + p.drawBlockBody(label{}, depth) + `))`
	case kind == 6:
		return strings.Repeat(`(local.set 1 (i32.add (local.get 1) (local.get 0)))`, p.drawInt(100))
	case kind <= 8:
		return `(loop ` + p.drawBlockBody(label{loop: true}, depth) + `)`
	}
	return p.jump(depth)
}

func (p *moduleGenerator) jump(depth int) string {
	target, condition := p.drawInt(len(p.labels)), p.value(depth-1)
	l := p.labels[len(p.labels)-1-target]
	switch {
	case l.loop:
		return fmt.Sprintf(`(br_if %d (i32.and %s %s))`, target, condition, consumeStep)
	case l.hasResult && p.drawInt(2) == 0:
		return fmt.Sprintf(`(if %s (then (return (local.get 1))))`, condition)
	case l.hasResult:
		return fmt.Sprintf(`(drop (br_if %d (local.get 2) %s))`, target, condition)
	case p.drawInt(2) == 0:
		return fmt.Sprintf(`(br_table %s (i32.and %s (i32.const 3)))`, strings.Join(p.targets(false), " "), condition)
	}
	return fmt.Sprintf(`(br_if %d %s)`, target, condition)
}

func (p *moduleGenerator) value(depth int) string {
	value := func() string { return p.value(depth - 1) }
	switch kind := p.drawInt(10); {
	case kind == 0:
		return fmt.Sprintf(`(i32.const %d)`, rapid.Int32().Draw(p.T, ""))
	case depth <= 0 || kind == 1:
		return []string{`(local.get 0)`, `(local.get 1)`, `(local.get 2)`, `(global.get $steps)`}[p.drawInt(4)]
	case kind <= 3:
		return `(i32.` + []string{"add", "mul", "xor", "lt_u", "rotl", "div_u"}[p.drawInt(6)] + value() + value() + `)`
	case kind == 4:
		return `(i32x4.extract_lane 1 (i16x8.mul (i32x4.splat ` + value() + `) (v128.load offset=3 (i32.const 0))))`
	case kind == 5:
		return `(block (result i32) ` + p.drawBlockBody(label{hasResult: true}, depth) + `)`
	case kind == 6:
		return `(loop (result i32) ` + p.drawBlockBody(label{loop: true, hasResult: true}, depth) + `)`
	case kind == 7:
		return `(block (result i32) (local.get 0) (loop (param i32) (result i32) (i32.add (i32.const 7)) ` + consumeStep + ` (br_if 0)))`
	}
	call := []string{`(call %d (local.get 1))`, `(call_indirect (param i32) (result i32) (local.get 1) (i32.const %d))`}[p.drawInt(2)]
	return fmt.Sprintf(`(if (result i32) (block (result i32) %s) (then `+call+`) (else (i32.const 1)))`, consumeStep, p.drawInt(functions))
}

// callAndFormat calls export and returns its results, or the first line of its trap, as text.
func callAndFormat(t T, g guest, export string, args ...uint64) string {
	results, err := g.ExportedFunction(export).Call(t.Context(), args...)
	if err != nil {
		trap, _, _ := strings.Cut(err.Error(), "\n")
		return trap
	}
	for i, kind := range g.ExportedFunctionDefinitions()[export].ResultTypes() {
		if kind == api.ValueTypeI32 {
			results[i] = uint64(uint32(results[i]))
		}
	}
	return fmt.Sprint(results)
}

func readMemory(g guest) []byte {
	memory, _ := g.Memory().Read(0, g.Memory().Size())
	return memory
}

func TestRewrite_PreservesGeneratedProgramResults(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		module := assemble(t, (&moduleGenerator{T: t}).module())
		runtime := newRuntime(t, wazero.NewRuntimeConfig())
		plain := instantiate(t, runtime, module)
		metered := instantiate(t, runtime, rewrite(t, module, fuel.Limits{}))
		for i := range functions {
			// Vary where yield intervals end, so that every yield path is exercised.
			meter := fuel.NewMeter(metered, 64<<20)
			meter.SetBudget(unlimitedFuel)
			meter.Charge(1<<16 - rapid.Int64Range(1, 2000).Draw(t, "fuel before the first yield"))
			export, argument := fmt.Sprint("f", i), uint64(rapid.Uint32().Draw(t, "argument"))
			require.Equal(t, callAndFormat(t, plain, export, argument), callAndFormat(t, metered, export, argument))
			require.Equal(t, plain.ExportedGlobal("steps").Get(), metered.ExportedGlobal("steps").Get())
			require.Equal(t, readMemory(plain), readMemory(metered))
		}
	})
}

// BenchmarkMetering compares Go's output too, which is slow to load twice.
func TestRewrite_PreservesCompiledProgramResults(t *testing.T) {
	t.Parallel()
	c := toolchains[0]
	plain, metered := instantiateBoth(t, c.build(t))
	for _, k := range c.kernels {
		require.Equal(t, callAndFormat(t, plain, k.name, k.size), callAndFormat(t, metered, k.name, k.size), k.name)
	}
}
