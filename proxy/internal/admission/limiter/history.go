package limiter

import (
	"slices"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/adaptive"
)

// maxChanges bounds the history of one endpoint.
const maxChanges = 16

// A LimitChange is one change of an endpoint's limit or phase.
type LimitChange struct {
	Time   time.Time       `json:"time"`
	Phase  adaptive.State  `json:"phase"`
	Limit  int             `json:"limit,omitempty"` // Zero when unlimited.
	Reason adaptive.Reason `json:"reason"`
}

// recordChange adds to the endpoint's history if its limit or phase has changed.
// Consecutive changes with one reason replace each other, so that routine adjustments
// do not evict the change that started the limit.
func (c *class) recordChange(wallTime float64) {
	change := LimitChange{Phase: adaptive.Unlimited, Reason: c.Reason}
	if g := c.Group; g != nil {
		change.Phase, change.Limit = g.State, g.GetPermits()
	}
	if last := len(c.changes) - 1; last >= 0 && c.changes[last].Phase == change.Phase && c.changes[last].Reason == change.Reason {
		if c.changes[last].Limit == change.Limit {
			return
		}
		c.changes = c.changes[:last]
	}
	if len(c.changes) == maxChanges {
		c.changes = slices.Delete(c.changes, 0, 1)
	}
	change.Time = time.UnixMilli(int64(wallTime * 1000)).UTC()
	c.changes = append(c.changes, change)
}
