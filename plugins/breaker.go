package main

import (
	"time"

	"github.com/tidegate/tidegate/sdk/plugin"
)

// breaker is a circuit breaker. It opens when failures reach "share" of at least "min_requests" responses
// in a "window". While open, it admits one trial request per "pause", and closes when one succeeds.
func breaker(c *plugin.Config) plugin.Policy {
	b := circuit{
		failureShare: c.Number("share", 0.5), minRequests: c.Number("min_requests", 20),
		window: c.Duration("window", 10*time.Second), pause: c.Duration("pause", 5*time.Second),
		shared: c.Shared(), tripped: c.Cell("tripped"), windowStart: c.Cell("since"),
	}
	if b.failureShare <= 0 || b.failureShare > 1 {
		c.Reject("share", "must be greater than 0 and at most 1")
	}
	if b.window < breakerTick {
		c.Reject("window", "must be at least 100ms")
	}
	if b.pause < breakerTick {
		c.Reject("pause", "must be at least 100ms")
	}
	return plugin.Policy{Decide: b.decide, Finish: b.finish, Observe: b.observe, TickEvery: breakerTick}
}

const (
	breakerTick = 100 * time.Millisecond
	trialNote   = 1 // Marks a trial request for finish.
)

type circuit struct {
	failureShare, minRequests float64
	window, pause             time.Duration
	shared                    plugin.Shared
	tripped                   plugin.Cell
	windowStart               plugin.Cell // In seconds on the monotonic clock.
}

func (b *circuit) decide(r *plugin.Request) plugin.Verdict {
	if b.tripped.Get() == 0 {
		return plugin.Admit()
	}
	if b.shared.Add("pause", 1, b.pause) == 1 {
		r.SetNote(trialNote)
		return plugin.Admit()
	}
	return b.verdict()
}

func (b *circuit) finish(_ *plugin.Request, o plugin.Outcome) {
	switch {
	case o.Note == trialNote && !o.Reached:
		b.shared.Delete("pause") // The trial never reached the upstream, so allow another.
	case o.Note == trialNote && !o.Failed:
		b.shared.Add("recovered", 1, 0)
	case o.Failed:
		b.shared.Add("failed", 1, 0)
	case o.Reached:
		b.shared.Add("served", 1, 0)
	}
}

func (b *circuit) observe(change *plugin.Change) plugin.Verdict {
	failed, now := float64(b.shared.Count("failed")), change.Now().Seconds()
	total := failed + float64(b.shared.Count("served"))
	switch {
	case b.tripped.Get() == 1:
		if b.shared.Count("recovered") > 0 {
			change.Set(b.tripped, 0)
			b.resetWindow(change)
		}
	case failed > 0 && total >= b.minRequests && failed >= b.failureShare*total:
		change.Set(b.tripped, 1)
		b.resetWindow(change)
		b.shared.Add("pause", 1, b.pause)
	case now-b.windowStart.Get() >= b.window.Seconds():
		b.resetWindow(change)
	}
	return b.verdict()
}

func (b *circuit) resetWindow(change *plugin.Change) {
	change.Set(b.windowStart, change.Now().Seconds())
	for _, key := range [...]string{"failed", "served", "recovered", "pause"} {
		b.shared.Delete(key)
	}
}

func (b *circuit) verdict() plugin.Verdict {
	if b.tripped.Get() == 0 {
		return plugin.Admit()
	}
	return plugin.Shed("the service is failing").WithRetryAfter(b.pause)
}
