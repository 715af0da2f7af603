package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"
)

// A MemoryStore is the Store of a node without a cluster. It never fails.
type MemoryStore struct {
	watcherSet

	mu     sync.Mutex
	tables map[string]*memoryTable
	leases map[string]memoryLease
}

type memoryTable struct {
	cursor  Cursor
	records map[string]versionedRecord
}

type versionedRecord struct {
	Record
	version int64
}

type memoryLease struct {
	holder    string
	expiresAt time.Time
}

// NewMemoryStore returns an empty store.
func NewMemoryStore() *MemoryStore {
	return &MemoryStore{tables: map[string]*memoryTable{}, leases: map[string]memoryLease{}}
}

// Sync implements Store.
func (m *MemoryStore) Sync(_ context.Context, table Table, since Cursor, writes ...Record) (Changes, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.tables[table.Name]
	if t == nil {
		t = &memoryTable{cursor: Cursor{epoch: rand.Text()}, records: map[string]versionedRecord{}}
		m.tables[table.Name] = t
	}
	now := time.Now().Truncate(time.Microsecond)
	for _, r := range writes {
		t.writeRecord(r, now)
	}
	for _, key := range findEvictableKeys(t.records, table.MaxRecords, now) {
		delete(t.records, key)
	}
	changes := Changes{IsFull: since.epoch != t.cursor.epoch, Cursor: t.cursor, Now: now}
	for _, r := range t.records {
		if changes.IsFull || r.version > since.version {
			changes.Records = append(changes.Records, r.Record)
		}
	}
	slices.SortFunc(changes.Records, func(a, b Record) int {
		return cmp.Compare(t.records[a.Key].version, t.records[b.Key].version)
	})
	return changes, nil
}

func (t *memoryTable) writeRecord(r Record, now time.Time) {
	old := t.records[r.Key].Record
	if !old.ExpiresAt().After(now) {
		old = Record{}
	}
	if r.Timestamp.IsZero() {
		r.Timestamp = nextTimestamp(old.Timestamp, now)
	}
	r.Timestamp, r.Value = r.Timestamp.Truncate(time.Microsecond), bytes.Clone(r.Value)
	if r.supersedes(old) {
		t.cursor.version++
		t.records[r.Key] = versionedRecord{r, t.cursor.version}
	}
}

// nextTimestamp returns now, or if that is not after timestamp, the earliest time that is.
func nextTimestamp(timestamp, now time.Time) time.Time {
	if now.After(timestamp) {
		return now
	}
	return timestamp.Add(time.Microsecond)
}

// findEvictableKeys returns the keys of the expired records, and of those that expire
// soonest if more than maxRecords remain. A maxRecords of 0 means no limit.
func findEvictableKeys[R interface{ ExpiresAt() time.Time }](records map[string]R, maxRecords int, now time.Time) []string {
	var expiredKeys, liveKeys []string
	for key, r := range records {
		if !r.ExpiresAt().After(now) {
			expiredKeys = append(expiredKeys, key)
		} else if 0 < maxRecords && maxRecords < len(records) {
			liveKeys = append(liveKeys, key)
		}
	}
	if len(liveKeys) <= maxRecords {
		return expiredKeys
	}
	slices.SortFunc(liveKeys, func(a, b string) int {
		return cmp.Or(records[a].ExpiresAt().Compare(records[b].ExpiresAt()), cmp.Compare(a, b))
	})
	return append(expiredKeys, liveKeys[:len(liveKeys)-maxRecords]...)
}

// Hint implements Store.
func (m *MemoryStore) Hint(_ context.Context, topic string) error {
	m.notifyWatchers(topic)
	return nil
}

// Acquire implements Store.
func (m *MemoryStore) Acquire(_ context.Context, lease, holder string, ttl time.Duration) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if current := m.leases[lease]; current.holder == holder || !current.expiresAt.After(now) {
		m.leases[lease] = memoryLease{holder, now.Add(ttl)}
	}
	return m.leases[lease].holder, nil
}

// Release implements Store.
func (m *MemoryStore) Release(_ context.Context, lease, holder string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.leases[lease].holder == holder {
		delete(m.leases, lease)
	}
	return nil
}
