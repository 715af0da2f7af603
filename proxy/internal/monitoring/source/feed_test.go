package source

import (
	"context"
	"errors"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
)

func TestMain(m *testing.M) {
	// fasthttp's cleaner sleeps until the idle timeout, and only then sees that its client is closed.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/valyala/fasthttp.(*HostClient).connsCleaner"))
}

// recordValues returns the fresh values that a gauge takes from now on.
func recordValues(g *gauge.Gauge) *[]float64 {
	values := new([]float64)
	g.Watch(func(r gauge.Reading) {
		if !r.Stale {
			*values = append(*values, r.Value)
		}
	})
	return values
}

func TestFeed_AppliesTransforms(t *testing.T) {
	for transform, expected := range map[string][]float64{
		"":           {10, 30, 30, 4, 10},
		"difference": {20, 0, -26, 6},
		"rate":       {10, 0, 3}, // The reset only sets the baseline.
	} {
		g := gauge.New("g")
		values, feed, at := recordValues(g), NewFeed(g, config.Transforms{Transform: transform}), time.Now()
		for _, sample := range []float64{10, 30, math.NaN(), 30, 4, 10} {
			at = at.Add(2 * time.Second)
			feed.SetAt(sample, at)
		}
		assert.Equal(t, expected, *values, transform)
	}
}

func TestMovingAverage_IsIndependentOfSampleRate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, start := movingAverage{timeConstant: time.Minute}, time.Now()
		s.add(0, start)
		for _, ms := range rapid.SliceOf(rapid.IntRange(0, 60_000)).Draw(t, "times") {
			s.add(100, start.Add(time.Duration(ms)*time.Millisecond))
		}
		assert.InDelta(t, 63.212, s.add(100, start.Add(time.Minute)), 0.001)
	})
}

func TestFeed_ResetsBaselineWhenStale(t *testing.T) {
	g := gauge.New("g")
	values, feed, at := recordValues(g), NewFeed(g, config.Transforms{Transform: "difference"}), time.Now()
	for i, sample := range []float64{1, 2, 1000, 1003} {
		if sample == 1000 {
			g.Expire()
		}
		feed.SetAt(sample, at.Add(time.Duration(i)))
	}
	assert.Equal(t, []float64{1, 3}, *values)
}

func TestWatchdog_ReportsEachOutageOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, journal := gauge.New("g"), event.NewJournal("node")
		after := func(d time.Duration) (messages []string) {
			time.Sleep(d)
			synctest.Wait()
			for _, e := range journal.Events() {
				messages = append(messages, e.Message)
			}
			return messages
		}
		w := NewWatchdog(g, journal)
		g.SetStaleAfter(30 * time.Second)
		w.StartGracePeriod(30 * time.Second)
		go w.Run(t.Context())

		g.Fail(errors.New("refused"))
		assert.Empty(t, after(29*time.Second))
		assert.Equal(t, []string{"Gauge g is stale: refused."}, after(time.Hour))
		g.Set(1)
		assert.Equal(t, []string{"Gauge g is fresh again."}, after(time.Second)[1:])

		w.StartGracePeriod(30 * time.Second) // A reload has changed the source.
		g.Expire()
		assert.Len(t, after(time.Second), 2)
		g.Set(2)
		assert.Len(t, after(29500*time.Millisecond), 2)
		assert.Equal(t, []string{"Gauge g is stale: no sample within stale_after."}, after(time.Hour)[2:])
	})
}

func TestPoll_KeepsIntervalAndTimesOutReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var starts []float64
		var errs []error
		start := time.Now()
		Poll(t.Context(), Schedule{Interval: time.Second, Timeout: 2500 * time.Millisecond, MaxReads: 4}, func(ctx context.Context) error {
			if starts = append(starts, time.Since(start).Seconds()); len(starts) == 2 {
				<-ctx.Done()
			}
			return context.Cause(ctx)
		}, func(err error) { errs = append(errs, err) })
		assert.Equal(t, []float64{0, 1, 3.5, 4.5}, starts)
		assert.EqualError(t, errors.Join(errs...), "no response within 2.5s")
	})
}

func TestRunOnSchedule_KeepsPhaseAfterSlightlyLateCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var starts []float64
		start := time.Now()
		runOnSchedule(t.Context(), Schedule{Interval: time.Second, MaxReads: 3}, func() {
			starts = append(starts, time.Since(start).Seconds())
			if len(starts) == 1 {
				time.Sleep(1050 * time.Millisecond)
			}
		})
		assert.Equal(t, []float64{0, 1.05, 2}, starts)
	})
}
