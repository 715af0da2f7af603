package main

import "github.com/tidegate/tidegate/sdk/plugin"

// backpressure rejects requests from when its gauge reaches the high watermark
// until it falls to the low watermark, like the built-in watermark gate.
func backpressure(c *plugin.Config) plugin.Policy {
	c.Require("high", "low")
	gauge, high, low := c.Gauge(""), c.Number("high", 1), c.Number("low", 0)
	if low >= high {
		c.Reject("low", "must be less than high, or the gate would flap")
	}
	refuse := plugin.Shed
	if c.Choice("verdict", "shed", "defer") == "defer" {
		refuse = plugin.Defer
	}
	full := refuse("gauge is at or above the high mark").Because(gauge, high)
	draining := refuse("gauge has not fallen to the low mark").Because(gauge, low)
	stale := plugin.Admit().WithReason("gauge is stale")
	if c.Choice("stale", "open", "closed") == "closed" {
		stale = refuse("gauge is stale")
	}
	above := c.Cell("above") // 1 if the high watermark was reached more recently than the low one.

	decide := func(*plugin.Request) plugin.Verdict {
		switch value := gauge.Value(); {
		case value >= high:
			return full
		case value <= low:
			return plugin.Admit().WithReason("gauge is at or below the low mark").Because(gauge, low)
		case gauge.Stale():
			return stale.Because(gauge, high)
		case above.Get() == 1:
			return draining
		}
		return plugin.Admit()
	}
	observe := func(change *plugin.Change) plugin.Verdict {
		if value := gauge.Value(); value >= high {
			change.Set(above, 1)
		} else if value <= low || gauge.Stale() {
			change.Set(above, 0)
		}
		return decide(nil)
	}
	return plugin.Policy{Decide: decide, Observe: observe}
}
