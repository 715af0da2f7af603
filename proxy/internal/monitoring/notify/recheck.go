package notify

import (
	"maps"
	"slices"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

// recheckDelay exceeds the cluster's 15 s deduplication window, so that the end of a
// resent condition is not dropped as a duplicate.
const recheckDelay = 20 * time.Second

// scheduleRecheck keeps one node's recovery from being the last notification about
// a condition that another node still has. If sent ends the condition, and no
// further event of it is sent within recheckDelay, the other node's is sent.
// The caller holds d.mu.
func (d *Dispatcher) scheduleRecheck(key conditionKey, sent event.Event) {
	if timer := d.rechecks[key]; timer != nil {
		timer.Stop()
		delete(d.rechecks, key)
	}
	// The journal does not show whether a server that was down has been removed since.
	if sent.Kind != key.End || key.server != "" {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(recheckDelay, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.rechecks[key] != timer {
			return
		}
		delete(d.rechecks, key)
		if e, found := findOngoing(d.lookups.GetLiveEvents(), key); found {
			e.ID, e.Time, e.Kind = sent.ID+"-ongoing", time.Now().UTC(), key.Start
			e.Message = "Still ongoing on node " + e.Node + ": " + e.Message
			d.offerExceptToAlertmanager(e)
		}
	})
	d.rechecks[key] = timer
}

// findOngoing returns the latest event of a node that has not ended the condition.
func findOngoing(events []event.Event, key conditionKey) (e event.Event, found bool) {
	byNode := map[string]event.Event{}
	for _, e := range events {
		switch eventKey, _ := getConditionKey(e); {
		case eventKey == key && e.Kind != key.End:
			byNode[e.Node] = e
		case eventKey == key, e.Kind == event.ConfigReloaded: // A reload can end a condition without an event.
			delete(byNode, e.Node)
		}
	}
	if len(byNode) == 0 {
		return e, false
	}
	return slices.MaxFunc(slices.Collect(maps.Values(byNode)), func(a, b event.Event) int { return a.Time.Compare(b.Time) }), true
}
