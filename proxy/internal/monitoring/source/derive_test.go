package source

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
	"github.com/tidegate/tidegate/proxy/internal/platform/formula"
)

func TestDerivations_NeverMixOldAndNewInputs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gauges := map[string]*gauge.Gauge{}
		getGauge := func(name string) *gauge.Gauge {
			if gauges[name] == nil {
				gauges[name] = gauge.New(name)
			}
			return gauges[name]
		}
		var ds Derivations
		for name, text := range map[string]string{"open": "total - done", "twice": "2 * total", "ratio": "(twice - total) / open"} {
			f, err := formula.Compile(text, func(string) bool { return false })
			require.NoError(t, err)
			expr, feed := NewExpr(f, getGauge), NewFeed(getGauge(name), config.Transforms{})
			ds.Add(expr.Inputs, []*gauge.Gauge{getGauge(name)}, expr.NewPublisher(feed))
		}
		defer ds.Start()()
		synctest.Wait()
		open, ratio := recordValues(getGauge("open")), recordValues(getGauge("ratio"))
		for _, total := range []float64{100, 1000} {
			ds.Batch(func() {
				getGauge("total").Set(total)
				getGauge("done").Set(total - 10)
			})
		}
		getGauge("total").Set(1010)
		assert.Equal(t, []float64{10, 10, 20}, *open)
		assert.Equal(t, []float64{10, 100, 50.5}, *ratio)

		getGauge("done").Set(1010)
		assert.Contains(t, getGauge("ratio").Read().Error, "divides by zero")
		assert.Equal(t, 50.5, getGauge("ratio").Read().Value)

		getGauge("done").Expire()
		synctest.Wait()
		assert.True(t, getGauge("ratio").Read().Stale)
		assert.Equal(t, "input done is stale", getGauge("open").Read().Error)
	})
}

func TestDerivations_ComputeLongChainOnce(t *testing.T) {
	var ds Derivations
	first, computed := gauge.New("g"), 0
	last := first
	for range 200 {
		from, to := last, gauge.New("g")
		ds.Add([]*gauge.Gauge{from}, []*gauge.Gauge{to}, func() {
			value, _ := from.Value()
			computed++
			to.Set(value + 1)
		})
		last = to
	}
	slices.Reverse(ds.all)
	first.Set(0)
	ds.Start()()
	defer ds.Start()()
	computed = 0
	first.Set(1000)
	assert.Equal(t, 1200.0, last.Read().Value)
	assert.Equal(t, 200, computed)
}

func TestExpr_RateIsSteadyAcrossPollsAndReloads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inputs, rate := map[string]*gauge.Gauge{"a": gauge.New("a"), "b": gauge.New("b")}, gauge.New("rate")
		f, err := formula.Compile("a + b", func(string) bool { return false })
		require.NoError(t, err)
		feed, rates := NewFeed(rate, config.Transforms{Transform: "rate"}), recordValues(rate)
		for generation := range 2 {
			var ds Derivations
			expr := NewExpr(f, func(name string) *gauge.Gauge { return inputs[name] })
			ds.Add(expr.Inputs, []*gauge.Gauge{rate}, expr.NewPublisher(feed))
			stop := ds.Start()
			for second := range 3 {
				for _, input := range expr.Inputs {
					time.Sleep(time.Millisecond)
					input.Set(float64(10 * (3*generation + second)))
				}
				time.Sleep(998 * time.Millisecond)
			}
			stop()
		}
		assert.Equal(t, []float64{20, 20, 20, 20, 20}, *rates)
	})
}

func TestExpr_RateDoesNotBlockOnIdleInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inputs, rate := map[string]*gauge.Gauge{"total": gauge.New("total"), "factor": gauge.New("factor")}, gauge.New("rate")
		f, err := formula.Compile("total * factor", func(string) bool { return false })
		require.NoError(t, err)
		expr, rates := NewExpr(f, func(name string) *gauge.Gauge { return inputs[name] }), recordValues(rate)
		publish := expr.NewPublisher(NewFeed(rate, config.Transforms{Transform: "rate"}))
		inputs["factor"].Set(3)
		for second := range 100 {
			inputs["total"].Set(float64(second))
			publish()
			time.Sleep(time.Second)
		}
		assert.Equal(t, []float64{3, 3}, *rates)
	})
}
