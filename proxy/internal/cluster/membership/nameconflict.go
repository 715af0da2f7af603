package membership

import (
	"fmt"
	"sync"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

// conflictGracePeriod is how long two processes may share a name without an event, as
// they do during a restart while the old one drains.
const conflictGracePeriod = 2 * time.Minute

// A nameConflictDetector tracks another process that reports under this node's name.
// Processes are distinguished by their start times.
type nameConflictDetector struct {
	mu                           sync.Mutex
	ownStartedAt, otherStartedAt time.Time
	otherFirstSeen               time.Time
	otherExpiresAt               time.Time // When it is offline, unless it reports again.
	isReported                   bool
}

func (d *nameConflictDetector) setOwnStartTime(startedAt time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ownStartedAt = startedAt
}

// recordReport takes a report under this node's name. It returns true once for each
// other process, when that has used the name for longer than conflictGracePeriod.
func (d *nameConflictDetector) recordReport(e store.Entry[Report]) (isNewConflict bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ownStartedAt.IsZero() || e.Item.StartedAt.Equal(d.ownStartedAt) {
		return false
	}
	if !e.Item.StartedAt.Equal(d.otherStartedAt) {
		d.otherStartedAt, d.otherFirstSeen, d.isReported = e.Item.StartedAt, e.LocalTime, false
	}
	d.otherExpiresAt = e.LocalTime.Add(MaxMissedHeartbeats * time.Duration(e.Item.Interval))
	isNewConflict = !d.isReported && e.LocalTime.Sub(d.otherFirstSeen) > conflictGracePeriod
	d.isReported = d.isReported || isNewConflict
	return isNewConflict
}

// isOtherAlive reports whether another process is still reporting under this node's name.
func (d *nameConflictDetector) isOtherAlive() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return time.Now().Before(d.otherExpiresAt)
}

func (m *Membership) recordNameConflicts(reports []store.Entry[Report]) {
	for _, e := range reports {
		if e.Key != m.node || e.IsDeleted() {
			continue
		}
		if isNewConflict := m.conflicts.recordReport(e); isNewConflict {
			m.journal.Record(event.Event{Kind: event.ClusterNameClash, Subject: m.node, Message: fmt.Sprintf(
				"Another node, on %s, is also named %s; set a unique [cluster] node on each.", e.Item.Host, m.node)})
		}
	}
}
