package history_test

import (
	"encoding/json"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/history"
)

func TestBuildChart_KeepsPeaksAndShowsGaps(t *testing.T) {
	var h history.History
	for second, value := range []float64{1, 9, 0.1, math.NaN(), math.NaN(), math.NaN(), 3} {
		h.Record(time.Unix(int64(100+second), 0), "a", value)
	}
	chart, err := json.Marshal(h.BuildChart(time.Unix(106, 0), []string{"a", "unknown"}, 6*time.Second, 3))
	require.NoError(t, err)
	assert.JSONEq(t, `{"time": [100, 102, 104, 106], "series": {"a": [9, 0.1, null, 3], "unknown": [null, null, null, null]}}`, string(chart))
}

func TestHistory_ReturnsLastHourAsRecorded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var h history.History
		recorded, now := map[int64]history.Point{}, int64(1e6)
		for i, gap := range rapid.SliceOfN(rapid.Int64Range(0, 4000), 1, 30).Draw(t, "gaps") {
			now += gap
			recorded[now] = history.Point(i)
			h.Record(time.Unix(now, 0), "a", float64(i))
		}
		chart := h.BuildChart(time.Unix(now, 0), []string{"a"}, history.Retention-time.Second, 3600)
		for i, second := range chart.Time {
			expected, ok := recorded[second]
			if actual := chart.Series["a"][i]; ok && actual != expected || !ok && !math.IsNaN(float64(actual)) {
				t.Fatalf("second %d has %v", second, actual)
			}
		}
	})
}

func TestRecord_SurvivesSmallBackwardClockStep(t *testing.T) {
	var h history.History
	for _, second := range []int64{100, 101, 99, 102} {
		h.Record(time.Unix(second, 0), "a", float64(second))
	}
	assert.Equal(t, []history.Point{100, 101, 102}, h.BuildChart(time.Unix(102, 0), []string{"a"}, 2*time.Second, 2).Series["a"])
}
