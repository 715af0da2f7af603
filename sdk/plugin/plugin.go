// Package plugin is the SDK for writing Tidegate policies in Go. It needs only the standard library.
//
// A policy is a function that reads its configuration and returns callbacks:
//
//	func init() { plugin.Register(configure) }
//
//	func configure(c *plugin.Config) plugin.Policy {
//		backlog, limit := c.Gauge("backlog"), c.Number("limit", 100)
//		return plugin.Policy{Decide: func(r *plugin.Request) plugin.Verdict {
//			if backlog.Value() > limit && r.Priority() < plugin.High {
//				return plugin.Shed("busy").Because(backlog, limit)
//			}
//			return plugin.Admit()
//		}}
//	}
//
//	func main() {}
//
// The host runs several instances of a plugin and may replace them at any time, so keep state in a Cell or in
// Shared, not in variables. Goroutines do not run between callbacks. NewTest runs a policy under plain `go test`.
package plugin

import (
	"math"
	"time"
)

// A Policy holds a plugin's callbacks. All except Decide are optional, and a nil callback costs nothing.
type Policy struct {
	// Decide returns the verdict on a request.
	Decide func(*Request) Verdict
	// Observe is called serially when the policy starts, when one of its gauges is sampled or becomes stale, and
	// on each tick. Only Observe can set cells. Returning Shed or Defer marks the gate as closed for events,
	// status and probes; Decide still determines the verdict on each request.
	Observe func(*Change) Verdict
	// TickEvery, if nonzero, also calls Observe periodically. The minimum period is 10 ms.
	TickEvery time.Duration
	// Finish receives the outcome of each request that Decide admitted.
	Finish func(*Request, Outcome)
}

// A Gauge is one of the gate's gauges.
type Gauge struct {
	frame *frame
	index int32
}

// Value returns the gauge's value in this callback. It is NaN while the gauge
// is stale, so that every comparison with it is false.
func (g Gauge) Value() float64 { return *g.frame.floatEntry(g.frame.gauges, g.index) }

// Stale reports whether the gauge has no recent sample.
func (g Gauge) Stale() bool { return math.IsNaN(g.Value()) }

// A Cell is a number that the host stores for the gate. It starts at zero, has the same
// value in every instance, and is preserved by name across reloads and new versions.
type Cell struct {
	frame *frame
	index int32
}

// Get returns the cell's value.
func (c Cell) Get() float64 { return *c.frame.floatEntry(c.frame.cells, c.index) }

// An Output is a gauge that the plugin publishes.
type Output struct{ index int32 }

// A Change describes why Observe was called.
type Change struct{ guest *guest }

// Values of frame.event that are not gauge indices.
const (
	changeStart = -1
	changeTick  = -2
)

// IsTick reports whether Observe was called for a tick.
func (c *Change) IsTick() bool { return c.guest.frame.event == changeTick }

// Of reports whether Observe was called because g was sampled or became stale.
func (c *Change) Of(g Gauge) bool { return c.guest.frame.event == g.index }

// Now returns the node's monotonic clock. Only differences between readings are meaningful.
func (c *Change) Now() time.Duration { return c.guest.frame.now }

// WallTime returns the current time. Unlike time.Now, it also follows the clock of a Test.
func (c *Change) WallTime() time.Time { return c.guest.host.getWallTime() }

// Set sets cell to value.
func (c *Change) Set(cell Cell, value float64) {
	*c.guest.frame.floatEntry(c.guest.frame.cells, cell.index) = value
}

// Publish sets the gauge o to value. It may be called only during a tick.
func (c *Change) Publish(o Output, value float64) { c.guest.host.publish(o.index, value) }
