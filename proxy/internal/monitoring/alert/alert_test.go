package alert

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
)

var percents = []float64{50, 55, 60, 65, 70, 75, 80, 85, 90, 95, 100}

// A fixture is an alert with its gauge and the events that it has recorded.
type fixture struct {
	*Alert
	gauge  *gauge.Gauge
	events chan string
}

func newFixture(cfg config.Ladder) *fixture {
	r := &fixture{gauge: gauge.New("g"), events: make(chan string, 1000)}
	r.Alert = New("a", r.gauge, r)
	r.Configure(cfg, nil)
	return r
}

func (r *fixture) Record(e event.Event) {
	r.events <- fmt.Sprint(string(e.Kind)[len("alert."):], " ", e.Details["rung"])
}

// setValues samples each of values, and returns the events since the previous call.
func (r *fixture) setValues(values ...float64) (events []string) {
	for _, value := range values {
		r.gauge.Set(value)
	}
	for len(r.events) > 0 {
		events = append(events, <-r.events)
	}
	return events
}

func (r *fixture) advanceTime(d time.Duration) []string {
	time.Sleep(d)
	synctest.Wait()
	return r.setValues()
}

func TestAlert_FollowsGaugeUpAndDown(t *testing.T) {
	r := newFixture(config.Ladder{Thresholds: percents})
	assert.Empty(t, r.setValues(0, 49.9))
	assert.Equal(t, []string{"raised 50"}, r.setValues(50, 49, 50, 54))
	assert.Equal(t, []string{"raised 90"}, r.setValues(93, 88, 90))
	assert.Equal(t, []string{"lowered 70", "raised 100"}, r.setValues(70, 250))
	r.gauge.Expire()
	assert.True(t, r.Status().Raised)
	assert.Equal(t, []string{"cleared 100"}, r.setValues(100, 0, 0))
}

func TestAlert_SupportsDownwardDirection(t *testing.T) {
	r := newFixture(config.Ladder{Thresholds: []float64{2, 0}, Direction: "down", Hysteresis: new(1.0)})
	assert.Equal(t, []string{"raised 2", "raised 0", "lowered 2", "cleared 2"}, r.setValues(3, 2, 0, 0.5, 1, 2.5, 3))
}

func TestAlert_HonorsHoldDurationAndReminders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newFixture(config.Ladder{Thresholds: percents, For: time.Minute, ReminderInterval: time.Hour})
		r.setValues(100)
		assert.Empty(t, r.advanceTime(59*time.Second))
		r.setValues(0, 60)
		assert.Empty(t, r.advanceTime(30*time.Second))
		r.setValues(80)
		assert.Equal(t, []string{"raised 60"}, r.advanceTime(30*time.Second))
		assert.Equal(t, []string{"raised 80"}, r.advanceTime(30*time.Second))
		assert.Equal(t, []string{"reminder 80", "reminder 80"}, r.advanceTime(2*time.Hour))
		assert.Equal(t, []string{"cleared 80"}, r.setValues(0, 100))
		r.gauge.Expire()
		assert.Empty(t, r.advanceTime(2*time.Hour))
	})
}

func TestAlert_ReloadDoesNotRaiseAgain(t *testing.T) {
	r := newFixture(config.Ladder{Thresholds: percents})
	r.setValues(72)
	r.Configure(config.Ladder{Thresholds: percents}, nil)
	r.Configure(config.Ladder{Thresholds: []float64{60, 80}}, nil)
	assert.Empty(t, r.setValues(72))
	r.Configure(config.Ladder{Thresholds: []float64{90}}, nil)
	assert.Equal(t, []string{"cleared 90"}, r.setValues())
}

func TestAlert_TracksGaugeWithoutDuplicateEvents(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newFixture(config.Ladder{Thresholds: percents})
		for _, value := range rapid.SliceOf(rapid.Float64Range(40, 110)).Draw(t, "values") {
			assert.LessOrEqual(t, len(r.setValues(value)), 1)
			assert.Empty(t, r.setValues(value))
			level := 0
			if s := r.Status(); s.Raised {
				level = slices.Index(percents, *s.Rung) + 1
				assert.Greater(t, value, *s.Rung-2.5)
			}
			assert.True(t, level == len(percents) || value < percents[level])
		}
	})
}
