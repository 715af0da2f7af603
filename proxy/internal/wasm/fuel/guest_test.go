package fuel_test

import (
	"context"
	"os/exec"
	"strings"

	"github.com/stretchr/testify/require"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/tidegate/tidegate/proxy/internal/wasm/fuel"
)

const (
	unlimitedFuel = 1 << 40
	stackBytes    = 1 << 20
)

type guest = api.Module

func assemble(t require.TestingT, text string, flags ...string) []byte {
	cmd := exec.Command("wat2wasm", append(flags, "--debug-names", "--output=-", "-")...)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(text), &stderr
	module, err := cmd.Output()
	require.NoError(t, err, "%s", &stderr)
	return module
}

// T is the interface common to testing.T, testing.B and rapid.T.
type T interface {
	require.TestingT
	Cleanup(func())
	Context() context.Context
}

func newRuntime(t T, config wazero.RuntimeConfig) wazero.Runtime {
	runtime := wazero.NewRuntimeWithConfig(t.Context(), config.WithMemoryLimitPages(1024))
	t.Cleanup(func() { require.NoError(t, runtime.Close(context.Background())) })
	return runtime
}

func instantiate(t T, runtime wazero.Runtime, module []byte) guest {
	g, err := runtime.InstantiateWithConfig(t.Context(), module, wazero.NewModuleConfig().WithName("").WithStartFunctions())
	require.NoError(t, err)
	return g
}

func rewrite(t T, module []byte, limits fuel.Limits) []byte {
	metered, err := fuel.Rewrite(t.Context(), module, limits)
	require.NoError(t, err)
	return metered
}

// startMetered returns a metered instance of a module in the text format, without fuel.
func startMetered(t T, text string, limits fuel.Limits) guest {
	return instantiate(t, newRuntime(t, wazero.NewRuntimeConfig()), rewrite(t, assemble(t, text), limits))
}

// instantiateBoth returns an unmodified and a metered instance of module, both initialized.
func instantiateBoth(t T, module []byte) (plain, metered guest) {
	runtime := newRuntime(t, wazero.NewRuntimeConfig())
	wasi_snapshot_preview1.MustInstantiate(t.Context(), runtime)
	plain, metered = instantiate(t, runtime, module), instantiate(t, runtime, rewrite(t, module, fuel.Limits{}))
	fuel.NewMeter(metered, stackBytes).SetBudget(unlimitedFuel)
	for _, g := range []guest{plain, metered} {
		if initialize := g.ExportedFunction("_initialize"); initialize != nil {
			_, err := initialize.Call(t.Context())
			require.NoError(t, err)
		}
	}
	return plain, metered
}

// callWithBudget calls export with budget and returns its results and the fuel used.
func callWithBudget(t T, g guest, budget int64, export string, args ...uint64) (results []uint64, used int64, err error) {
	meter := fuel.NewMeter(g, stackBytes)
	budget = meter.SetBudget(budget)
	results, err = g.ExportedFunction(export).Call(t.Context(), args...)
	return results, budget - meter.Remaining(), meter.WrapError(err)
}
