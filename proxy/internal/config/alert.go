package config

import (
	"slices"
	"time"
)

// Alert is an [alert.NAME] table.
type Alert struct {
	// Gauge is the name of the gauge that is compared with the thresholds.
	Gauge string `toml:"gauge" required:""`

	Ladder
}

func (a *Alert) validate(s section) {
	s.referenceGauge("gauge", a.Gauge)
	if len(a.Thresholds) == 0 {
		s.Reject("ladder", "required key is missing; expected a list of alert thresholds, such as [50, 75, 100]")
	}
}

// Ladder holds the keys that determine when an alert is raised and cleared.
type Ladder struct {
	// Thresholds are the alert thresholds, at most 1,000. Each one raises the alert when the gauge reaches it. An alert
	// requires them; a pool defaults to 50, 55, ..., 100 percent.
	Thresholds []float64 `toml:"ladder"`
	// Direction is "up" if higher values are worse, or "down" if lower values are worse, as with free disk space.
	Direction string `toml:"direction" default:"up" enum:"up,down"`
	// Hysteresis is how far the gauge must move back from a threshold to clear it, in the gauge's unit. The default is 5% of
	// the threshold, and at most half the distance to the previous threshold.
	Hysteresis *float64 `toml:"hysteresis" min:"0"`
	// For is how long the gauge must stay at or beyond a threshold before the alert is raised.
	For time.Duration `toml:"for"`
	// ReminderInterval is the interval between reminder events while the alert is raised. By default there are none.
	ReminderInterval time.Duration `toml:"remind" min:"100ms"`
}

func (l *Ladder) validate(s section) {
	const maxThresholds = 1000
	if len(l.Thresholds) > maxThresholds {
		s.Reject("ladder", "found %d thresholds; expected at most %d", len(l.Thresholds), maxThresholds)
	}
	// Order the thresholds from least to most severe.
	slices.Sort(l.Thresholds)
	l.Thresholds = slices.Compact(l.Thresholds)
	if l.Direction == "down" {
		slices.Reverse(l.Thresholds)
	}
}
