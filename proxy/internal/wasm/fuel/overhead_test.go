package fuel_test

import (
	"math"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/proxy/internal/wasm/fuel"
	"github.com/tidegate/tidegate/proxy/internal/wasm/wasmtest"
)

// A kernel is an export of a compute-heavy guest, with its argument.
type kernel struct {
	name string
	size uint64
}

var toolchains = []struct {
	name    string
	build   func(testing.TB) []byte
	kernels []kernel
}{
	{"c", buildC, []kernel{
		{"hash", 32}, {"sieve", 16}, {"sort", 1}, {"fibonacci", 26}, {"matrix_simd", 8}, {"scan_simd", 512}, {"mix_simd", 32},
	}},
	{"go", buildGo, []kernel{{"hash", 16}, {"sort", 1}, {"json", 4}, {"regexp", 1}}},
}

func buildC(t testing.TB) []byte {
	module, err := exec.Command(testkit.RequireProgram(t, "clang"), "--target=wasm32", "-O2", "-msimd128", "-mbulk-memory",
		"-nostdlib", "-Wl,--no-entry", "testdata/kernels.c", "-o", "-").Output()
	require.NoError(t, err)
	return module
}

func buildGo(t testing.TB) []byte {
	return wasmtest.BuildGo(t, "proxy/internal/wasm/fuel/testdata/kernels")
}

// BenchmarkMetering reports the ratio of each kernel's metered to unmetered time, using the fastest of alternating runs.
func BenchmarkMetering(b *testing.B) {
	for _, toolchain := range toolchains {
		plain, metered := instantiateBoth(b, toolchain.build(b))
		for _, k := range toolchain.kernels {
			b.Run(toolchain.name+"/"+k.name, func(b *testing.B) {
				require.Equal(b, callAndFormat(b, plain, k.name, k.size), callAndFormat(b, metered, k.name, k.size))
				best := [2]time.Duration{math.MaxInt64, math.MaxInt64}
				var used int64
				for range 100 * b.N {
					used = fuel.NewMeter(metered, stackBytes).SetBudget(unlimitedFuel)
					for i, guest := range [2]guest{plain, metered} {
						run, start := guest.ExportedFunction(k.name), time.Now()
						_, err := run.Call(b.Context(), k.size)
						best[i] = min(best[i], time.Since(start))
						require.NoError(b, err)
					}
					used -= fuel.NewMeter(metered, stackBytes).Remaining()
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(best[1])/float64(best[0]), "x")
				b.ReportMetric(float64(used)/float64(best[1]), "fuel/ns")
			})
		}
	}
}

func BenchmarkRefuel(b *testing.B) {
	meter := fuel.NewMeter(startMetered(b, `(module)`, fuel.Limits{}), stackBytes)
	for b.Loop() {
		meter.SetBudget(10_000_000)
	}
}

func BenchmarkRewrite(b *testing.B) {
	module := buildGo(b)
	b.SetBytes(int64(len(module)))
	for b.Loop() {
		_, err := fuel.Rewrite(b.Context(), module, fuel.Limits{})
		require.NoError(b, err)
	}
}
