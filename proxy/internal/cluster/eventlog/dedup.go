package eventlog

import (
	"fmt"
	"maps"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

// dedupWindow is the maximum time between two nodes' events for the same change.
const dedupWindow = 15 * time.Second

// An eventDeduplicator detects a change that several nodes report, such as a gate closing
// on a shared gauge. A node's nth event for a change is new only if no other node has
// reported n, so that each transition of a flapping gate is still notified.
type eventDeduplicator map[string]*occurrences

type occurrences struct {
	countByNode map[string]int
	maxCount    int
	lastNewAt   time.Time // When maxCount last increased.
}

// recordEvent counts e, and reports whether it is not a duplicate of another node's event.
func (d eventDeduplicator) recordEvent(e event.Event, now time.Time) (isNew bool) {
	switch e.Kind {
	case event.AdminChanged, event.InstanceStatus, event.InstanceLeft, event.OverrideExpired:
		return true // Admin changes are always distinct, and the others use WithSharedID.
	}
	key := fmt.Sprintln(e.Kind, e.Subject, e.Details["rung"], e.Details["server"])
	if d[key] == nil {
		d[key] = &occurrences{countByNode: map[string]int{}}
	}
	o := d[key]
	o.countByNode[e.Node]++
	if o.countByNode[e.Node] <= o.maxCount {
		return false
	}
	o.maxCount, o.lastNewAt = o.countByNode[e.Node], now
	return true
}

func (d eventDeduplicator) deleteExpired(now time.Time) {
	maps.DeleteFunc(d, func(_ string, o *occurrences) bool { return now.Sub(o.lastNewAt) > dedupWindow })
}
