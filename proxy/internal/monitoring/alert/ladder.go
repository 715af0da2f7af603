package alert

import (
	"math"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/config"
)

// defaultHysteresis is the fraction of a threshold by which a gauge must fall below it to leave it.
const defaultHysteresis = 0.05

// A ladder is the state machine of an alert. Values and thresholds are multiplied
// by sign, so that higher is always more severe.
type ladder struct {
	sign         float64
	holdDuration time.Duration
	rungs        []rung
	level        int // The number of thresholds reached; 0 while the alert is not raised.
}

// A rung is one threshold of a ladder.
type rung struct {
	threshold, exitThreshold float64
	reachedAt                time.Time // Since when the gauge has been at or above threshold; zero while below.
}

func newLadder(cfg config.Ladder) *ladder {
	l := &ladder{sign: 1, holdDuration: cfg.For, rungs: make([]rung, len(cfg.Thresholds))}
	if cfg.Direction == "down" {
		l.sign = -1
	}
	for i, configured := range cfg.Thresholds {
		threshold, margin := l.sign*configured, math.Abs(configured)*defaultHysteresis
		if cfg.Hysteresis != nil {
			margin = *cfg.Hysteresis
		} else if i > 0 {
			margin = min(margin, (threshold-l.rungs[i-1].threshold)/2)
		}
		l.rungs[i] = rung{threshold: threshold, exitThreshold: threshold - margin}
	}
	return l
}

// inheritState copies the level and hold times from old, which a reload has replaced.
// A raised alert stays raised until the next observe.
func (l *ladder) inheritState(old *ladder) {
	for i := range l.rungs {
		for j, oldRung := range old.rungs {
			if oldRung.threshold >= l.rungs[i].threshold && old.sign == l.sign {
				l.rungs[i].reachedAt = oldRung.reachedAt
				if j < old.level {
					l.level = i + 1
				}
				break
			}
		}
	}
	l.level = max(l.level, min(old.level, 1))
}

// observe updates the level for value. It returns the time at which the next higher
// threshold will have been held for holdDuration, or zero if none is pending.
func (l *ladder) observe(value float64, now time.Time) (nextCheck time.Time) {
	value *= l.sign
	for l.level > 0 && value < l.rungs[l.level-1].threshold && value <= l.rungs[l.level-1].exitThreshold {
		l.level--
	}
	for i := range l.rungs {
		r := &l.rungs[i]
		if value < r.threshold {
			r.reachedAt = time.Time{}
			continue
		}
		if r.reachedAt.IsZero() {
			r.reachedAt = now
		}
		if heldAt := r.reachedAt.Add(l.holdDuration); !heldAt.After(now) {
			l.level = max(l.level, i+1)
		} else if nextCheck.IsZero() && i >= l.level {
			nextCheck = heldAt
		}
	}
	return nextCheck
}

// resetHoldTimes restarts the holdDuration of every threshold.
func (l *ladder) resetHoldTimes() {
	for i := range l.rungs {
		l.rungs[i].reachedAt = time.Time{}
	}
}

// getThreshold returns the configured threshold of level, which starts at 1.
func (l *ladder) getThreshold(level int) float64 { return l.sign * l.rungs[level-1].threshold }
