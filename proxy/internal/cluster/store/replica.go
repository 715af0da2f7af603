package store

import (
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"
)

// A Replica is one node's copy of a table of JSON values. Reads and writes are
// local and never wait for the store. Run synchronizes them in the background, and
// restores the records that the store has lost. It is safe for concurrent use.
type Replica[T any] struct {
	store        Store
	options      ReplicaOptions[T]
	wakeCh       chan struct{}
	syncLock     chan struct{} // A mutex, held during Sync, that can be awaited with a context.
	pollInterval atomic.Int64  // A time.Duration.

	mu             sync.Mutex
	entries        map[string]Entry[T]
	dirtyKeys      map[string]struct{} // The keys whose latest local entry the store may lack.
	cursor         Cursor
	clockOffset    time.Duration // The store's clock minus the local clock.
	status         SyncStatus
	hasClockOffset bool // clockOffset has been measured.
	isReloading    bool // A full read of the table has more pages.
	isInterrupted  bool // An interruption is in progress. It ends with the last page.
}

// ReplicaOptions selects a replica's table and how often it is synchronized.
type ReplicaOptions[T any] struct {
	Table
	// PollInterval is the maximum time between syncs, and MinSyncInterval the minimum.
	PollInterval, MinSyncInterval time.Duration
	// DisableHints suppresses the hint after each write, for a table that changes constantly.
	DisableHints bool
	// OnChange, if set, receives the entries that any node has written or deleted.
	// It may be called concurrently.
	OnChange func([]Entry[T])
}

// An Entry is a decoded record in a replica. A deletion is stored as a tombstone, a
// record without a value, so that it supersedes older copies.
type Entry[T any] struct {
	Record
	Item      T         // The decoded Value. Readers must not modify it.
	LocalTime time.Time // Timestamp converted to this node's clock.
}

// IsDeleted reports whether the entry is a tombstone.
func (e Entry[T]) IsDeleted() bool { return len(e.Value) == 0 }

func (e Entry[T]) isLive(now time.Time) bool { return !e.IsDeleted() && now.Sub(e.LocalTime) < e.TTL }

// NewReplica returns an empty replica.
func NewReplica[T any](store Store, options ReplicaOptions[T]) *Replica[T] {
	options.IsPaged = true
	r := &Replica[T]{
		store: store, options: options, wakeCh: make(chan struct{}, 1), syncLock: make(chan struct{}, 1),
		entries: map[string]Entry[T]{}, dirtyKeys: map[string]struct{}{},
	}
	r.SetPollInterval(options.PollInterval)
	return r
}

// Get returns the entry of a key, unless it is deleted or has expired.
func (r *Replica[T]) Get(key string) (Entry[T], bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.entries[key]; e.isLive(time.Now()) {
		return e, true
	}
	return Entry[T]{}, false
}

// All yields the entries that are neither deleted nor expired, in unspecified order.
// It holds the replica's lock, so the loop body must not call the replica.
func (r *Replica[T]) All(yield func(Entry[T]) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	for _, e := range r.entries {
		if e.isLive(now) && !yield(e) {
			return
		}
	}
}

// Set writes item under key with the current time as its timestamp.
func (r *Replica[T]) Set(key string, item T, ttl time.Duration) {
	r.SetAt(key, item, time.Time{}, ttl)
}

// SetAt writes item with a timestamp by the store's clock (zero for now), unless the
// replica has a newer entry. An item that JSON cannot encode is not written.
func (r *Replica[T]) SetAt(key string, item T, timestamp time.Time, ttl time.Duration) {
	if value, err := json.Marshal(item); err == nil {
		r.writeEntry(Entry[T]{Record: Record{key, value, timestamp, ttl}, Item: item})
	}
}

// Delete replaces key's entry with a tombstone that supersedes older copies for ttl.
func (r *Replica[T]) Delete(key string, ttl time.Duration) { r.DeleteAt(key, time.Time{}, ttl) }

// DeleteAt is Delete with a timestamp by the store's clock.
func (r *Replica[T]) DeleteAt(key string, timestamp time.Time, ttl time.Duration) {
	r.writeEntry(Entry[T]{Key: key, Timestamp: timestamp, TTL: ttl})
}

// DeleteIfUnchanged deletes e, unless any node has written its key since.
func (r *Replica[T]) DeleteIfUnchanged(e Entry[T], ttl time.Duration) {
	r.DeleteAt(e.Key, e.Timestamp.Add(time.Microsecond), time.Since(e.LocalTime)+ttl)
}

func (r *Replica[T]) writeEntry(e Entry[T]) {
	r.mu.Lock()
	old := r.entries[e.Key]
	if e.Timestamp.IsZero() {
		e.LocalTime = time.Now()
		e.Timestamp = nextTimestamp(old.Timestamp, e.LocalTime.Add(r.clockOffset).Truncate(time.Microsecond))
	} else {
		e.LocalTime = r.toLocalTime(e.Timestamp)
	}
	isNewer := e.supersedes(old.Record)
	if isNewer {
		r.entries[e.Key] = e
		r.dirtyKeys[e.Key] = struct{}{}
	}
	r.mu.Unlock()
	if isNewer {
		r.requestSync()
		r.notifyChange(e)
	}
}

// toLocalTime converts a store timestamp to the local monotonic clock, capped at now. The caller holds mu.
func (r *Replica[T]) toLocalTime(timestamp time.Time) time.Time {
	now := time.Now()
	return now.Add(min(timestamp.Sub(now.Round(0))-r.clockOffset, 0))
}

func (r *Replica[T]) notifyChange(entries ...Entry[T]) {
	if r.options.OnChange != nil && len(entries) > 0 {
		r.options.OnChange(entries)
	}
}

func (r *Replica[T]) requestSync() {
	select {
	case r.wakeCh <- struct{}{}:
	default:
	}
}

// IsSynced reports whether the store has this node's latest write of key.
func (r *Replica[T]) IsSynced(key string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, isDirty := r.dirtyKeys[key]
	return !isDirty
}

// SyncStatus returns the state of the replica's synchronization.
func (r *Replica[T]) SyncStatus() SyncStatus {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.status
}
