package main

import (
	"time"

	"github.com/tidegate/tidegate/sdk/plugin"
)

// target sheds a random share of requests, never critical ones, and adjusts that share to hold its gauge at "target".
//
// It is a proportional-integral controller. The integral term converges on the share that the load
// requires. The proportional term damps the oscillation of a gauge that is itself an integral, such as a backlog.
func target(c *plugin.Config) plugin.Policy {
	const (
		tick     = 100 * time.Millisecond
		damping  = 0.25 // The proportional gain: the share added when the gauge is at twice the target.
		maxShare = 0.99 // Some requests must pass, so that a gauge derived from responses keeps updating.
	)
	c.Require("target")
	gauge, goal, react := c.Gauge(""), c.Number("target", 1), c.Duration("react", 4*time.Second)
	if goal <= 0 {
		c.Reject("target", "must be greater than 0")
	}
	if react < tick {
		c.Reject("react", "must be at least 100ms")
	}
	integral, share, shareMetric := c.Cell("integral"), c.Cell("share"), c.Level("share")
	refusal := plugin.Shed("holding the gauge at its target").Because(gauge, goal)

	return plugin.Policy{
		Decide: func(r *plugin.Request) plugin.Verdict {
			if r.Random() < share.Get() && r.Priority() < plugin.Critical {
				return refusal
			}
			return plugin.Admit()
		},
		TickEvery: tick,
		Observe: func(change *plugin.Change) plugin.Verdict {
			excess := min(max(gauge.Value()/goal-1, -1), 3)
			if gauge.Stale() {
				excess = 0
				change.Set(integral, 0)
			} else if change.IsTick() {
				change.Set(integral, min(max(integral.Get()+min(excess, 1)*tick.Seconds()/react.Seconds(), 0), maxShare))
			}
			change.Set(share, min(max(integral.Get()+damping*excess, 0), maxShare))
			shareMetric.Record(share.Get())
			if share.Get() > 0 {
				return refusal
			}
			return plugin.Admit()
		},
	}
}
