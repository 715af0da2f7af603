package fuel_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tetratelabs/wazero"
	"pgregory.net/rapid"

	"github.com/tidegate/tidegate/proxy/internal/wasm/fuel"
)

// FuzzRewrite checks that any input that Rewrite accepts becomes a valid module whose calls
// all terminate, with the same results as the original's unless a limit stops them.
func FuzzRewrite(f *testing.F) {
	programs := rapid.Custom(func(t *rapid.T) string { return (&moduleGenerator{T: t}).module() })
	for seed := range 8 {
		f.Add(assemble(f, programs.Example(seed)))
	}
	f.Add(assemble(f, `(module (table 2 funcref) (elem $e funcref (ref.func 0) (ref.null func))
		(func (export "f0") (param i32) (result i32 f32) (table.init $e (i32.const 0) (i32.const 0) (i32.const 2))
			(loop (call 1) (br_if 0 (local.get 0))) (table.size 0) (f32.const 1)) (func))`))
	f.Fuzz(func(t *testing.T, original []byte) {
		module, err := fuel.Rewrite(t.Context(), original, fuel.Limits{TableElements: 1 << 10})
		if err != nil {
			return
		}
		runtime := newRuntime(t, wazero.NewRuntimeConfigInterpreter())
		compiled, err := runtime.CompileModule(t.Context(), module)
		if err != nil {
			require.ErrorContains(t, err, "over limit of 1024 pages")
			return
		}
		config := wazero.NewModuleConfig().WithName("").WithStartFunctions()
		metered, err := runtime.InstantiateModule(t.Context(), compiled, config)
		if err != nil || metered.ExportedFunction(fuel.StartExport) != nil {
			return
		}
		plain, err := runtime.InstantiateWithConfig(t.Context(), original, config)
		require.NoError(t, err)
		for export, definition := range plain.ExportedFunctionDefinitions() {
			meter, args := fuel.NewMeter(metered, 1<<14), make([]uint64, len(definition.ParamTypes()))
			meter.SetBudget(200_000)
			actual := callAndFormat(t, metered, export, args...)
			if explained := meter.WrapError(errors.New(actual)); errors.Is(explained, fuel.ErrOutOfFuel) || errors.Is(explained, fuel.ErrStackOverflow) {
				return
			}
			require.Equal(t, callAndFormat(t, plain, export, args...), actual)
		}
	})
}
