package native

import (
	"log/slog"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/plugins/bundle"
	"github.com/tidegate/tidegate/proxy/internal/admission/gate/ratelimit"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
	"github.com/tidegate/tidegate/proxy/internal/wasm/wasmtest"
)

// A harness is a gate whose plugin watches the gauge "load" and may also publish it.
type harness struct {
	*host.Plugin
	t       testing.TB
	journal *event.Journal
	gauge   *gauge.Gauge
	state   *State

	simulation *Simulation
}

func newHarness(t testing.TB) *harness {
	journal := event.NewJournal("test")
	h := &harness{host.NewPlugin("test", journal, slog.New(slog.DiscardHandler)), t, journal, gauge.New("load"), NewState(journal), nil}
	t.Cleanup(func() { _ = h.Close() })
	return h
}

func (h *harness) prepare(spec host.Spec) (*host.Version, error) {
	spec.Gauges, spec.WatchedGauges, spec.Publishes = []string{"load"}, []*gauge.Gauge{h.gauge}, []string{"load"}
	spec.Load = NewLoader(Options{State: h.state, Quotas: ratelimit.NewQuotas(), Published: spec.WatchedGauges, Simulation: h.simulation})
	return h.Prepare(spec)
}

func (h *harness) install(spec host.Spec) *harness {
	h.t.Helper()
	version, err := h.prepare(spec)
	require.NoError(h.t, err)
	h.Install(version)
	return h
}

// decidePath returns the verdict on a request for the path.
func (h *harness) decidePath(path string) exchange.Verdict {
	ex := exchange.New()
	defer ex.Finish()
	ex.Path = []byte(path)
	return h.Decide(ex)
}

func (h *harness) listEventKinds() (kinds []string) {
	for _, e := range h.journal.Events() {
		kinds = append(kinds, string(e.Kind))
	}
	return kinds
}

// bundleModule is compiled only once, because compilation is slow under the race detector.
var bundleModule struct {
	sync.Once
	*host.Module
}

func newBundledSpec(t testing.TB, name, config string) host.Spec {
	bundleModule.Do(func() {
		code, err := host.Unpack(bundle.Module)
		require.NoError(t, err)
		bundleModule.Module = wasmtest.NewSpec(t, code, "").Module
	})
	spec := host.Spec{Plugin: wasmtest.ParseGateConfig(t, "config = {"+config+"}"), Module: bundleModule.Module}
	spec.Bundled = name
	return spec
}

func installBackpressure(t testing.TB, config string) *harness {
	return newHarness(t).install(newBundledSpec(t, "backpressure", config))
}
