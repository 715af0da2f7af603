package source

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
)

func TestAggregator_ComputesRatePerSender(t *testing.T) {
	g, start := new(gauge.Gauge), time.Now()
	s := NewAggregator(NewFeed(g, config.Transforms{Transform: "rate"}), "sum")
	put := func(name string, count float64, after time.Duration) float64 {
		s.Put(name, count, start.Add(after))
		s.Publish()
		return g.Read().Value
	}
	put("a", 100, 0)
	assert.EqualValues(t, 10, put("a", 110, time.Second))
	assert.EqualValues(t, 10, put("b", 5000, time.Second+time.Millisecond), "a new sender's first count only sets its baseline")
	assert.EqualValues(t, 30, put("b", 5020, 2*time.Second+time.Millisecond))
	assert.EqualValues(t, 30, put("a", 0, 3*time.Second), "a counter reset keeps the previous rate")
	assert.EqualValues(t, 25, put("a", 5, 4*time.Second))
}

func TestAggregator_CombinesLatestSamples(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, combine := new(gauge.Gauge), rapid.SampledFrom([]string{"max", "min", "sum", "mean"}).Draw(t, "combine")
		s, latest := NewAggregator(NewFeed(g, config.Transforms{}), combine), map[string]float64{}
		for range 30 {
			name := rapid.StringMatching("[a-e]").Draw(t, "name")
			if value := rapid.IntRange(-1, 4).Draw(t, "value"); value >= 0 {
				latest[name] = float64(value) / 3
				s.Put(name, latest[name], time.Now())
			} else {
				delete(latest, name)
				s.Retain(func(other string, _ time.Time) bool { return other != name })
			}
			if s.Publish(); len(latest) > 0 {
				require.Equal(t, gauge.Combine(combine, slices.Collect(maps.Values(latest))), g.Read().Value)
			}
		}
	})
}
