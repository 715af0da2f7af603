package native

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tidegate/tidegate/proxy/internal/admission/gate"
	"github.com/tidegate/tidegate/proxy/internal/admission/gate/watermark"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

func TestBackpressure_MatchesWatermarkGate(t *testing.T) {
	for _, stale := range []string{"open", "closed"} {
		h, journal := installBackpressure(t, "high = 50, low = 25, stale = '"+stale+"'"), event.NewJournal("test")
		reference := watermark.New("test", watermark.Options{Gauge: "load", High: 50, Low: 25, ClosesWhenStale: stale == "closed"}, journal)
		t.Cleanup(h.gauge.Watch(reference.Observe))
		rapid.Check(t, func(t *rapid.T) {
			for _, value := range rapid.SliceOf(rapid.SampledFrom([]float64{-1, 0, 25, 26, 49, 50, 99})).Draw(t, "samples") {
				if value < 0 {
					h.gauge.Expire()
				} else {
					h.gauge.Set(value)
				}
				expected, actual := reference.Decide(nil), h.decidePath("/")
				if value < 0 {
					expected.Value = 0 // A plugin does not receive a stale gauge's last value.
				}
				require.Equal(t, expected, actual)
			}
		})
		assert.Len(t, h.listEventKinds(), len(journal.Events()))
	}
}

func TestState_SurvivesReloadsAndOverrides(t *testing.T) {
	h := installBackpressure(t, "high = 50, low = 25")
	h.gauge.Set(60)
	h.gauge.Set(30)
	h.install(newBundledSpec(t, "backpressure", "high = 55, low = 25"))
	assert.Equal(t, exchange.Shed, h.decidePath("/").Action)

	_, err := h.PrepareOverride(gate.Override{Low: new(70.0)})
	require.ErrorContains(t, err, "config.low: must be less than high")
	apply, err := h.PrepareOverride(gate.Override{Low: new(30.0)})
	require.NoError(t, err)
	apply()
	assert.Zero(t, h.decidePath("/"))

	h.install(newBundledSpec(t, "backpressure", "high = 60, low = 25"))
	high, low := h.Thresholds()
	assert.Equal(t, []float64{60, 30}, []float64{*high, *low})
	assert.Equal(t, []string{"gate.closed", "gate.opened"}, h.listEventKinds())
}

func TestDecide_DoesNotAllocate(t *testing.T) {
	h, ex := installBackpressure(t, "high = 50, low = 25"), exchange.New()
	for _, value := range []float64{0, 60} {
		h.gauge.Set(value)
		assert.Zero(t, testing.AllocsPerRun(1000, func() { h.Decide(ex) }))
	}
}

func TestTarget_HoldsBacklogNearSetpoint(t *testing.T) {
	h := newHarness(t)
	h.simulation = new(Simulation)
	h.simulation.AdvanceTo(1)
	version, err := h.prepare(newBundledSpec(t, "target", "target = 100"))
	require.NoError(t, err)
	h.Install(version)
	const arrivals, served = 60, 20 // In each tick.
	backlog := 0
	for tick := range 400 {
		for range arrivals {
			if h.decidePath("/").Action == exchange.Admit {
				backlog++
			}
		}
		backlog = max(backlog-served, 0)
		h.gauge.Set(float64(backlog))
		if version.Program.(*Program).Tick(); tick > 200 {
			require.InDelta(t, 100, backlog, 35)
		}
	}
}
