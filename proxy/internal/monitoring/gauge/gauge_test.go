package gauge_test

import (
	"errors"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
)

func isFresh(g *gauge.Gauge) bool {
	_, fresh := g.Value()
	return fresh
}

func TestGauge_AgesFromSampleTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := gauge.New("g")
		g.SetStaleAfter(30 * time.Second)
		assert.False(t, isFresh(g))

		g.SetAt(7, time.Now().Add(-20*time.Second))
		time.Sleep(9 * time.Second)
		assert.True(t, isFresh(g))
		time.Sleep(2 * time.Second)
		assert.False(t, isFresh(g))
		assert.InDelta(t, 7, g.Read().Value, 0, "a stale reading keeps the last value")

		g.SetAt(8, time.Now().Add(-time.Minute))
		assert.False(t, isFresh(g))
	})
}

func TestGauge_FailedReadKeepsValueAndRecordsError(t *testing.T) {
	g := gauge.New("g")
	g.Set(3)
	g.Fail(errors.New("refused"))
	assert.Equal(t, "refused", g.Read().Error)
	for _, bad := range []float64{math.NaN(), math.Inf(1)} {
		g.Set(bad)
		value, fresh := g.Value()
		assert.Equal(t, []any{3.0, true, gauge.ErrNotFinite.Error()}, []any{value, fresh, g.Read().Error})
	}
	g.Set(4)
	assert.Empty(t, g.Read().Error)
}

func TestWatch_ReportsCurrentReadingEverySampleAndOneExpiry(t *testing.T) {
	g := gauge.New("g")
	var seen []any
	stop := g.Watch(func(r gauge.Reading) { seen = append(seen, r.Value, r.Stale) })
	g.Set(1)
	g.Set(1)
	g.Expire()
	g.Expire()
	stop()
	g.Set(2)
	assert.Equal(t, []any{0.0, true, 1.0, false, 1.0, false, 1.0, true}, seen)
}
