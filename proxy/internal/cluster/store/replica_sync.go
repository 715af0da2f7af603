package store

import (
	"context"
	"encoding/json"
	"time"
)

const (
	// Timeout bounds one call to the store.
	Timeout = time.Second
	// A round trip slower than stallThreshold counts as an interruption.
	stallThreshold = 300 * time.Millisecond
	// A batch of writes ends at either limit, which keeps Redis responsive.
	maxBatchRecords, maxBatchBytes = 500, 1 << 20

	retryDelay       = 250 * time.Millisecond
	evictionInterval = time.Second
)

// Run synchronizes the replica with the store until ctx ends, and then flushes
// pending writes.
func (r *Replica[T]) Run(ctx context.Context) {
	r.store.Watch(ctx, r.options.Name, r.requestSync)
	for lastEviction := time.Now(); ctx.Err() == nil; {
		delay, pollTimer := r.options.MinSyncInterval, time.After(time.Duration(r.pollInterval.Load()))
		if r.Sync(ctx) != nil {
			delay = retryDelay
			r.requestSync()
		}
		if time.Since(lastEviction) > evictionInterval {
			lastEviction = time.Now()
			r.evictEntries(lastEviction)
		}
		waitForAny(ctx, time.After(delay), nil)
		waitForAny(ctx, pollTimer, r.wakeCh)
	}
	if r.SyncStatus().IsConnected() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), Timeout)
		defer cancel()
		r.TrySync(ctx)
	}
}

// SetPollInterval replaces the PollInterval option, starting with the next sync.
func (r *Replica[T]) SetPollInterval(interval time.Duration) { r.pollInterval.Store(int64(interval)) }

func waitForAny(ctx context.Context, timer <-chan time.Time, wakeCh <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-timer:
	case <-wakeCh:
	}
}

// evictEntries drops the entries that have expired or exceed MaxRecords, as the store does.
func (r *Replica[T]) evictEntries(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, key := range findEvictableKeys(r.entries, r.options.MaxRecords, now.Add(r.clockOffset)) {
		delete(r.entries, key)
		delete(r.dirtyKeys, key)
	}
}

// TrySync is Sync for a caller that continues on failure. SyncStatus has the error.
func (r *Replica[T]) TrySync(ctx context.Context) { _ = r.Sync(ctx) }

// Sync sends this node's pending writes and reads the other nodes' changes.
// Cancelling ctx stops it between round trips.
func (r *Replica[T]) Sync(ctx context.Context) error {
	select {
	case r.syncLock <- struct{}{}:
		defer func() { <-r.syncLock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		if hasMore, err := r.syncBatch(ctx); err != nil || !hasMore {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}

// syncBatch makes one round trip, and reports whether writes or pages remain.
func (r *Replica[T]) syncBatch(ctx context.Context) (hasMore bool, err error) {
	// Cancellation by the caller must not be recorded as a store failure.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), Timeout)
	defer cancel()
	cursor, writes, hasMoreWrites := r.buildBatch()
	requestedAt := time.Now()
	changes, err := r.store.Sync(ctx, r.options.Table, cursor, writes...)
	if err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.status.Err = err
		r.cursor = Cursor{} // Forces a full read, since Redis may restart from an older snapshot.
		return false, err
	}
	if len(writes) > 0 && !r.options.DisableHints {
		_ = r.store.Hint(ctx, r.options.Name) // Other nodes also poll.
	}
	r.notifyChange(r.mergeChanges(changes, writes, requestedAt)...)
	return hasMoreWrites || changes.HasMore, nil
}

// buildBatch returns the next batch of writes, and whether more are pending. The batch
// is empty until the table has been read in full, at startup (to measure clockOffset)
// and after an outage.
func (r *Replica[T]) buildBatch() (cursor Cursor, writes []Record, hasMore bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	byteCount := 0
	for key := range r.dirtyKeys {
		if !r.status.IsConnected() || r.isReloading || len(writes) == maxBatchRecords || byteCount >= maxBatchBytes {
			return r.cursor, writes, true
		}
		writes = append(writes, r.entries[key].Record)
		byteCount += len(r.entries[key].Value)
	}
	return r.cursor, writes, false
}

// mergeChanges applies the result of a round trip that wrote sent, and returns the
// entries that changed. After a full read, entries that the store lacks stay dirty.
func (r *Replica[T]) mergeChanges(changes Changes, sent []Record, requestedAt time.Time) (changed []Entry[T]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	r.updateClockOffset(changes.Now, requestedAt, now)
	r.updateStatus(changes, requestedAt, now)
	if changes.IsFull {
		for key := range r.entries {
			r.dirtyKeys[key] = struct{}{}
		}
	}
	markClean := func(stored Record) {
		if !r.entries[stored.Key].supersedes(stored) {
			delete(r.dirtyKeys, stored.Key)
		}
	}
	for _, stored := range sent {
		markClean(stored)
	}
	for _, stored := range changes.Records {
		markClean(stored)
		if !stored.supersedes(r.entries[stored.Key].Record) {
			continue
		}
		e := Entry[T]{Record: stored, LocalTime: r.toLocalTime(stored.Timestamp)}
		if e.IsDeleted() || json.Unmarshal(e.Value, &e.Item) == nil {
			r.entries[e.Key] = e
			changed = append(changed, e)
		}
	}
	if len(r.dirtyKeys) > 0 {
		r.requestSync()
	}
	return changed
}

// updateClockOffset clamps clockOffset to the range in which the store's clock read
// storeTime between requestedAt and now. The caller holds mu.
func (r *Replica[T]) updateClockOffset(storeTime, requestedAt, now time.Time) {
	r.clockOffset = min(max(r.clockOffset, storeTime.Sub(now)), storeTime.Sub(requestedAt)+time.Microsecond)
	if !r.hasClockOffset {
		r.hasClockOffset = true
		for key, e := range r.entries { // Their timestamps are by the local clock.
			e.Timestamp = e.Timestamp.Add(r.clockOffset).Truncate(time.Microsecond)
			r.entries[key] = e
		}
	}
}

// updateStatus records a successful round trip and advances the cursor. The caller holds mu.
func (r *Replica[T]) updateStatus(changes Changes, requestedAt, now time.Time) {
	hasLostData := changes.IsFull && r.cursor.epoch != ""
	if r.isInterrupted || hasLostData || r.status.Err != nil || now.Sub(requestedAt) > stallThreshold {
		r.status.RecoveredAt = now
		r.isInterrupted = changes.HasMore
	}
	r.cursor = changes.Cursor
	r.isReloading = changes.HasMore && (changes.IsFull || r.isReloading)
	if !changes.HasMore {
		r.status.Err, r.status.LastSyncAt = nil, requestedAt
	}
}

// A SyncStatus describes how current a replica is.
type SyncStatus struct {
	// Err is the error of the latest round trip to the store, or nil.
	Err error
	// LastSyncAt is the start of the latest round trip that read a table's last page.
	// The replica has every record that the store had at that time.
	LastSyncAt time.Time
	// RecoveredAt is the end of the latest interruption (an error, a slow round trip or
	// data loss in the store), or zero if there has been none.
	RecoveredAt time.Time
}

// IsConnected reports whether the latest sync succeeded.
func (s SyncStatus) IsConnected() bool { return s.Err == nil && !s.LastSyncAt.IsZero() }

// IsStableFor reports whether syncs have succeeded without interruption for at least d.
func (s SyncStatus) IsStableFor(d time.Duration) bool {
	return s.IsConnected() && s.LastSyncAt.Sub(s.RecoveredAt) >= d
}
