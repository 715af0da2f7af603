package main

import (
	"time"

	"github.com/tidegate/tidegate/sdk/plugin"
)

// deadline sheds requests while the backlog, its first gauge, cannot drain within "deadline". The drain rate, in items
// per second, is the greater of "rate" and an optional second gauge, because a measured rate falls when the service is idle.
func deadline(c *plugin.Config) plugin.Policy {
	const maxRetrySeconds = 60
	c.Require("deadline")
	gauges, deadlineSeconds, minRate := c.Gauges(), c.Duration("deadline", time.Second).Seconds(), c.Number("rate", 0)
	switch {
	case len(gauges) != 1 && len(gauges) != 2:
		c.Reject("", "gauges must list the backlog gauge, optionally followed by a drain rate gauge")
	case minRate < 0 || minRate == 0 && len(gauges) == 1:
		c.Reject("rate", "must be the number of items drained per second, unless a second gauge measures it")
	case deadlineSeconds == 0:
		c.Reject("deadline", "must be greater than 0s")
	}

	evaluate := func() plugin.Verdict {
		backlog, rate := gauges[0], minRate
		if len(gauges) == 2 && !gauges[1].Stale() {
			rate = max(rate, gauges[1].Value())
		} else if rate == 0 {
			return plugin.Admit()
		}
		if maxBacklog := rate * deadlineSeconds; backlog.Value() > maxBacklog {
			excessSeconds := min((backlog.Value()-maxBacklog)/rate, maxRetrySeconds)
			retryAfter := time.Duration(excessSeconds * float64(time.Second))
			return plugin.Shed("the backlog cannot drain in time").Because(backlog, maxBacklog).WithRetryAfter(retryAfter)
		}
		return plugin.Admit()
	}
	return plugin.Policy{
		Decide:  func(*plugin.Request) plugin.Verdict { return evaluate() },
		Observe: func(*plugin.Change) plugin.Verdict { return evaluate() },
	}
}
