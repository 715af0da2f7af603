// Package alert records events when a gauge crosses the thresholds of an alert's ladder.
package alert

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
)

// A DetailsFunc returns additional details for an alert's events, such as a pool's
// statistics, and a summary of them for the message. It is called with the gauge's lock held.
type DetailsFunc func() (details map[string]any, summary string)

// An Alert watches one gauge. While the gauge is stale the alert keeps its level,
// because missing samples do not imply recovery. It is safe for concurrent use.
type Alert struct {
	name   string
	gauge  *gauge.Gauge
	events event.Recorder

	mu           sync.Mutex // Acquired after the gauge's lock.
	cfg          config.Ladder
	getDetails   DetailsFunc
	ladder       *ladder
	reading      gauge.Reading
	raisedAt     time.Time
	lastEventAt  time.Time
	timer        *time.Timer
	stopWatching func()
}

// New returns an alert that is not raised. It starts watching g at the first Configure.
func New(name string, g *gauge.Gauge, events event.Recorder) *Alert {
	a := &Alert{name: name, gauge: g, events: events, ladder: new(ladder), reading: gauge.Reading{Stale: true}}
	a.timer = time.AfterFunc(time.Hour, func() { a.update(func() {}) })
	a.timer.Stop()
	return a
}

// Configure applies cfg, which has at least one threshold. getDetails may be nil.
func (a *Alert) Configure(cfg config.Ladder, getDetails DetailsFunc) {
	a.update(func() {
		old := a.ladder
		a.cfg, a.getDetails = cfg, getDetails
		a.ladder = newLadder(cfg)
		a.ladder.inheritState(old)
	})
	if a.stopWatching == nil {
		a.stopWatching = a.gauge.Watch(func(r gauge.Reading) { a.update(func() { a.reading = r }) })
	}
}

// Run blocks until ctx ends, and then stops watching the gauge and sending reminders.
func (a *Alert) Run(ctx context.Context) {
	<-ctx.Done()
	a.stopWatching()
	a.update(func() {
		a.reading.Stale = true
		a.cfg.ReminderInterval = 0
	})
}

// update calls edit with a.mu held, re-evaluates the level, records any event and schedules the next check.
func (a *Alert) update(edit func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	edit()
	now, previousLevel := time.Now(), a.ladder.level
	var nextCheck time.Time
	if a.reading.Stale {
		a.ladder.resetHoldTimes()
	} else {
		nextCheck = a.ladder.observe(a.reading.Value, now)
	}
	a.reportTransition(previousLevel, now)
	if reminder := a.lastEventAt.Add(a.cfg.ReminderInterval); a.hasReminders() && (nextCheck.IsZero() || reminder.Before(nextCheck)) {
		nextCheck = reminder
	}
	if nextCheck.IsZero() {
		a.timer.Stop()
	} else {
		a.timer.Reset(nextCheck.Sub(now))
	}
}

func (a *Alert) hasReminders() bool { return a.cfg.ReminderInterval > 0 && a.ladder.level > 0 }

// reportTransition records an event if the level differs from previousLevel or a reminder is due.
func (a *Alert) reportTransition(previousLevel int, now time.Time) {
	switch level := a.ladder.level; {
	case level > previousLevel:
		if previousLevel == 0 {
			a.raisedAt = now
		}
		a.recordEvent(event.AlertRaised, "has reached", level, now)
	case level == 0 && previousLevel > 0:
		a.recordEvent(event.AlertCleared, "is back from", previousLevel, now)
	case level < previousLevel:
		a.recordEvent(event.AlertLowered, "has eased to", level, now)
	case a.hasReminders() && now.Sub(a.lastEventAt) >= a.cfg.ReminderInterval:
		a.recordEvent(event.AlertReminder, "is still at", level, now)
	}
}

func (a *Alert) recordEvent(kind event.Kind, verb string, level int, now time.Time) {
	a.lastEventAt = now
	rung, value := a.ladder.getThreshold(level), a.reading.Value
	details := map[string]any{"gauge": a.gauge.Name(), "value": value, "rung": rung}
	state := fmt.Sprintf("%s is %s", a.gauge.Name(), humanize.FtoaWithDigits(value, 3))
	if a.reading.Stale {
		state = fmt.Sprintf("%s was %s when it went stale", a.gauge.Name(), humanize.FtoaWithDigits(value, 3))
	}
	if a.getDetails != nil {
		extraDetails, summary := a.getDetails()
		maps.Copy(details, extraDetails)
		state += " (" + summary + ")"
	}
	message := fmt.Sprintf("Alert %s %s rung %s: %s.", a.name, verb, humanize.Ftoa(rung), state)
	a.events.Record(event.Event{Kind: kind, Subject: a.name, Message: message, Details: details})
}

// Status is the API representation of an alert.
type Status struct {
	Name      string    `json:"name"`
	Gauge     string    `json:"gauge"`
	Value     float64   `json:"value"`
	Stale     bool      `json:"stale"`
	Ladder    []float64 `json:"ladder"` // From the least to the most severe threshold.
	Direction string    `json:"direction"`
	Raised    bool      `json:"raised"`
	Rung      *float64  `json:"rung,omitempty"`
	Since     time.Time `json:"since,omitzero"`
}

// Status returns the alert's current state.
func (a *Alert) Status() Status {
	a.mu.Lock()
	defer a.mu.Unlock()
	s := Status{
		Name: a.name, Gauge: a.gauge.Name(), Value: a.reading.Value, Stale: a.reading.Stale,
		Ladder: a.cfg.Thresholds, Direction: a.cfg.Direction, Raised: a.ladder.level > 0,
	}
	if s.Raised {
		s.Rung, s.Since = new(a.ladder.getThreshold(a.ladder.level)), a.raisedAt.UTC()
	}
	return s
}
