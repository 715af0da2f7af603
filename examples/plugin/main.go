// Command plugin is a per-tenant quota that applies only under load: while the backlog exceeds
// "mark", each tenant gets "ration" requests per "window", so that no tenant can starve the others.
package main

import (
	"time"

	"github.com/tidegate/tidegate/sdk/plugin"
)

func init() { plugin.Register(configure) }

func configure(c *plugin.Config) plugin.Policy {
	backlog, threshold := c.Gauge("backlog"), c.Number("mark", 100)
	quota, window := c.Number("ration", 10), c.Duration("window", time.Second)
	counts := c.Shared() // A Go variable would be private to one instance.
	return plugin.Policy{Decide: func(r *plugin.Request) plugin.Verdict {
		if backlog.Value() > threshold && float64(counts.Add(r.Tenant(), 1, window)) > quota {
			return plugin.Shed("quota exceeded").Because(backlog, threshold).WithStatus(429).WithRetryAfter(window)
		}
		return plugin.Admit()
	}}
}

// main never runs.
func main() {}
