package watermark_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/admission/gate"
	"github.com/tidegate/tidegate/proxy/internal/admission/gate/watermark"
	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
)

type fixture struct {
	*watermark.Policy
	gauge   *gauge.Gauge
	journal *event.Journal
}

func newFixture(options watermark.Options) fixture {
	w := fixture{gauge: gauge.New("backlog"), journal: event.NewJournal("test")}
	options.Gauge = w.gauge.Name()
	w.Policy = watermark.New("busy", options, w.journal)
	w.gauge.Watch(w.Observe)
	return w
}

func (w fixture) isClosed() bool {
	_, closed := w.Closed()
	return closed
}

// A vector holds the notifications that the JDK's GaugeMonitor emitted for a series of values.
type vector struct {
	Name          string
	High, Low     float64
	Difference    bool
	NotifyHigh    bool `json:"notify_high"`
	NotifyLow     bool `json:"notify_low"`
	Values        []any
	Notifications []struct {
		Index int
		Type  string
	}
}

// listCrossings feeds a vector to a watermark and returns the indices at which it closed and opened.
func (v vector) listCrossings() (actual []string) {
	w, previous := newFixture(watermark.Options{High: v.High, Low: v.Low}), math.NaN()
	for i, raw := range v.Values {
		wasClosed := w.isClosed()
		if value, ok := raw.(float64); !ok {
			w.gauge.Fail(errors.New("unreadable"))
			previous = math.NaN()
		} else if v.Difference {
			w.gauge.Set(value - previous)
			previous = value
		} else {
			w.gauge.Set(value)
		}
		if isClosed := w.isClosed(); isClosed && !wasClosed && v.NotifyHigh {
			actual = append(actual, fmt.Sprint("high@", i))
		} else if !isClosed && wasClosed && v.NotifyLow {
			actual = append(actual, fmt.Sprint("low@", i))
		}
	}
	return actual
}

func TestPolicy_MatchesJDKGaugeMonitor(t *testing.T) {
	differences := map[string][]string{
		// The state holds through a failed read, so high does not fire again.
		"read-error-while-high": {"high@0", "low@5"},
		// Numbers have one type here.
		"long-values-with-integer-thresholds": {"high@1", "low@3"},
	}
	data, err := os.ReadFile("testdata/gauge-monitor-vectors.json")
	require.NoError(t, err)
	var file struct{ Vectors []vector }
	require.NoError(t, json.Unmarshal(data, &file))
	require.Len(t, file.Vectors, 23)

	for _, v := range file.Vectors {
		t.Run(v.Name, func(t *testing.T) {
			_, err := config.Parse("proxy.toml", fmt.Sprintf(
				"gauge.g.source = 'push'\ngate.w = {type = 'watermark', gauge = 'g', high = %v, low = %v}", v.High, v.Low))
			if v.Low >= v.High {
				require.ErrorContains(t, err, "less than high")
				return
			}
			require.NoError(t, err)

			var expected []string
			for _, n := range v.Notifications {
				// The monitor also emits an initial low notification, when a gate is already open.
				hadHigh := slices.ContainsFunc(v.Values[:n.Index], func(x any) bool { f, _ := x.(float64); return f >= v.High })
				if n.Type == "jmx.monitor.gauge.high" || n.Type == "jmx.monitor.gauge.low" && hadHigh {
					expected = append(expected, fmt.Sprint(n.Type[len("jmx.monitor.gauge."):], "@", n.Index))
				}
			}
			if differs, ok := differences[v.Name]; ok {
				expected = differs
			}
			assert.Equal(t, expected, v.listCrossings())
		})
	}
}

func TestPolicy_FailedSourceOpensOnlyWhenGaugeIsStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixture(watermark.Options{High: 50, Low: 25})
		w.gauge.SetStaleAfter(30 * time.Second)
		w.gauge.Set(60)
		w.gauge.Fail(errors.New("timeout"))
		time.Sleep(29 * time.Second)
		assert.True(t, w.isClosed())
		time.Sleep(2 * time.Second)
		assert.False(t, w.isClosed())

		w.gauge.Set(40)
		assert.False(t, w.isClosed(), "staleness resets the hysteresis")
		events := w.journal.Events()
		require.Len(t, events, 2)
		assert.Equal(t, "Gate busy closed: gauge is at or above the high mark (backlog is 60 against 50).", events[0].Message)
		assert.Equal(t, event.GateOpened, events[1].Kind)
	})
}

func TestPolicy_ClosesWhenStaleRefusesUntilFirstSample(t *testing.T) {
	w := newFixture(watermark.Options{High: 50, Low: 25, ClosesWhenStale: true})
	assert.Equal(t, "gauge is stale", w.Decide(nil).Reason)
	w.gauge.Set(30)
	assert.False(t, w.isClosed())
}

func TestPolicy_VerdictHasGaugeValueAndThreshold(t *testing.T) {
	w := newFixture(watermark.Options{High: 50, Low: 25, Defers: true})
	w.gauge.Set(50)
	w.gauge.Set(30)
	assert.Equal(t, exchange.Verdict{Action: exchange.Defer, Cause: exchange.Cause{
		Reason: "gauge has not fallen to the low mark", Gauge: "backlog", Value: 30, Threshold: 25,
	}}, w.Decide(nil))
}

func TestPolicy_NewThresholdsApplyToCurrentValue(t *testing.T) {
	w := newFixture(watermark.Options{High: 50, Low: 25})
	w.gauge.Set(40)

	_, err := w.PrepareOverride(gate.Override{High: new(20.0)})
	require.EqualError(t, err, "low (25) must be less than high (20)")
	apply, err := w.PrepareOverride(gate.Override{High: new(30.0)})
	require.NoError(t, err)
	assert.False(t, w.isClosed(), "preparing an override has no effect")
	apply()
	assert.True(t, w.isClosed())

	w.Configure(watermark.Options{Gauge: "backlog", High: 90, Low: 45})
	assert.False(t, w.isClosed(), "an override that conflicts with the new options is ignored")
}

func TestPolicy_SamplesDoNotAllocateWhileClosed(t *testing.T) {
	w := newFixture(watermark.Options{High: 50, Low: 25})
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		w.gauge.Set(60)
		w.gauge.Set(30)
	}))
	assert.True(t, w.isClosed())
}

func TestPolicy_RecordsOpeningAfterGaugeChange(t *testing.T) {
	w, idle := newFixture(watermark.Options{High: 50, Low: 25}), gauge.New("idle")
	w.gauge.Set(60)
	idle.Set(30)
	w.Configure(watermark.Options{Gauge: "idle", High: 50, Low: 25})
	idle.Watch(w.Observe)
	w.gauge.Set(70)
	assert.False(t, w.isClosed())
	events := w.journal.Events()
	require.Len(t, events, 2)
	assert.Equal(t, "Gate busy opened: gauge is below the high mark (idle is 30 against 50).", events[1].Message)
}
