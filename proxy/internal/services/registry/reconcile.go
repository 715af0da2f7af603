package registry

import (
	"cmp"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/cluster/membership"
	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
	"github.com/tidegate/tidegate/proxy/internal/config"
)

const (
	// maxRelayDelay is the longest that a service's heartbeat takes to reach the store through a node.
	maxRelayDelay = 2 * ReconcileInterval
	// maxReconcileAge is the longest time between two reconciliations of an instance. It
	// is needed because the store does not report a record's expiry.
	maxReconcileAge = time.Minute
)

// deriveStatus returns the status of an instance whose last heartbeat was at lastSeen. It
// is Offline only if the store has been reachable for the whole timeout, since otherwise
// heartbeats may have been lost.
func deriveStatus(lastSeen time.Time, timeout time.Duration, sync store.SyncStatus, now time.Time) Status {
	isSyncedPastTimeout := sync.LastSyncAt.Sub(lastSeen) > timeout
	switch {
	case now.Sub(lastSeen) <= timeout:
		return Up
	case isSyncedPastTimeout && sync.LastSyncAt.Sub(sync.RecoveredAt) > timeout+time.Second:
		return Offline
	case !isSyncedPastTimeout && sync.Err == nil && now.Sub(sync.LastSyncAt) < store.Timeout:
		return Up // Until the next sync.
	}
	return Unknown
}

// A reconcilePass holds the inputs of one call of reconcile. The sync statuses are read
// before any record, so that they are never newer than the records.
type reconcilePass struct {
	now                              time.Time
	evictAfter                       time.Duration
	nodes, heartbeats, registrations store.SyncStatus
}

// reconcile updates each instance whose record has changed or whose nextReconcileAt has
// passed, evicts those that have been offline for evict_after, and emits the events.
func (r *Registry) reconcile() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.admissionMu.Lock()
	defer r.admissionMu.Unlock()
	r.passNumber++
	pass := reconcilePass{time.Now(), r.settings.Load().EvictAfter, r.SyncStatus(), r.heartbeats.SyncStatus(), r.registrations.SyncStatus()}
	r.isSynced = pass.nodes.IsConnected() && pass.heartbeats.IsConnected() && pass.registrations.IsConnected() &&
		r.pollResults.SyncStatus().IsConnected()
	keys := r.dirtyKeys.takeAll()
	for _, t := range r.instances {
		if !pass.now.Before(t.nextReconcileAt) {
			keys[t.key] = struct{}{}
		}
	}
	for key := range keys {
		switch key.kind {
		case KindNode:
			reconcileHeartbeat(r, pass, key, r.membership.Reports(), r.describeNode)
		case KindHeartbeat:
			reconcileHeartbeat(r, pass, key, r.heartbeats, describeHeartbeat)
		case KindRegistration:
			r.reconcileRegistration(pass, key)
		}
	}
	r.admittedCount = len(r.instances) - len(r.getInstancesOf(config.NodeApplication))
	r.emitEvents(pass.now)
}

// reconcileHeartbeat updates a node or a service instance from the age of its latest heartbeat in table.
func reconcileHeartbeat[T any](
	r *Registry, pass reconcilePass, key recordKey, table *store.Replica[T], describe func(store.Entry[T]) (Instance, time.Time),
) {
	e, exists := table.Get(key.name)
	if !exists {
		r.untrackInstance(key)
		return
	}
	t := r.trackInstance(key, pass.now)
	isNewHeartbeat := !t.recordTimestamp.Equal(e.Timestamp)
	if isNewHeartbeat {
		instance, firstSeen := describe(e)
		r.replaceInstance(t, instance, e.Timestamp)
		t.LastSeen = e.LocalTime
		t.transitionTime = cmp.Or(t.transitionTime, firstSeen)
	}
	sync, timeout := pass.nodes, membership.MaxMissedHeartbeats*time.Duration(t.Interval)
	if key.kind == KindHeartbeat {
		sync, timeout = pass.heartbeats, timeout+maxRelayDelay
	}
	switch {
	case t.reportedStatus == Offline && !isNewHeartbeat:
		t.Status = Offline // Even during a store outage.
	case key == recordKey{KindNode, r.node}:
		t.Status = Up
	default:
		t.Status = deriveStatus(t.LastSeen, timeout, sync, pass.now)
	}
	t.isUnverified = t.Status == Unknown
	deadline := t.LastSeen.Add(timeout)
	switch t.Status {
	case Up:
		r.recordTransition(t, t.transitionTime, t.transitionTime.After(r.createdAt))
	case Offline:
		r.recordTransition(t, e.Timestamp, deadline.After(r.createdAt))
		deadline = deadline.Add(pass.evictAfter)
		if pass.now.After(deadline) {
			table.DeleteIfUnchanged(e, tombstoneTTL)
		}
	}
	if deadline.Before(t.nextReconcileAt) {
		t.nextReconcileAt = deadline
	}
}

// reconcileRegistration updates a registered instance from its latest poll result.
func (r *Registry) reconcileRegistration(pass reconcilePass, key recordKey) {
	e, exists := r.registrations.Get(key.name)
	if !exists {
		r.untrackInstance(key)
		return
	}
	t := r.trackInstance(key, pass.now)
	if !t.recordTimestamp.Equal(e.Timestamp) {
		r.replaceInstance(t, describeRegistration(e), e.Timestamp)
	}
	result, _ := r.pollResults.Get(e.Key)
	if result.Item.FirstSeenMicros != e.Item.FirstSeenMicros { // This registration has not been polled yet.
		t.Status, t.Error = Unknown, ""
		return
	}
	t.Status, t.Error, t.Version = result.Item.Status, result.Item.Error, cmp.Or(e.Item.GetVersion(), result.Item.Version)
	since := time.UnixMicro(result.Item.SinceMicros)
	r.recordTransition(t, since, result.LocalTime.After(r.createdAt))
	if t.Status != Offline {
		return
	}
	t.nextReconcileAt = pass.now
	if min(pass.now.Sub(since), pass.now.Sub(e.LocalTime)) > pass.evictAfter && pass.registrations.IsConnected() {
		r.registrations.DeleteIfUnchanged(e, tombstoneTTL)
		r.pollResults.Delete(e.Key, tombstoneTTL)
	}
}
