// Package store holds the state that nodes share: a Store in memory or in Redis,
// local replicas of its tables that stay usable during an outage, and leases.
package store

import (
	"bytes"
	"context"
	"time"
)

// A Store holds tables of records, and leases. It is safe for concurrent use.
// A call to Redis returns by its context's deadline, and may have taken effect
// even if it returns an error.
type Store interface {
	// Sync applies writes and returns the changes after since, including those
	// writes, in one round trip. The zero Cursor selects every record.
	Sync(ctx context.Context, table Table, since Cursor, writes ...Record) (Changes, error)

	// Hint notifies the watchers of topic on every node. Delivery is best-effort, so
	// watchers also poll.
	Hint(ctx context.Context, topic string) error
	// Watch calls wake for each hint on topic until ctx ends. wake must not block.
	Watch(ctx context.Context, topic string, wake func())

	// Acquire takes lease for ttl if it is free or already belongs to holder, and
	// returns the current holder.
	Acquire(ctx context.Context, lease, holder string, ttl time.Duration) (string, error)
	// Release frees lease if it belongs to holder.
	Release(ctx context.Context, lease, holder string) error
}

// A Table is a set of records.
type Table struct {
	Name string
	// MaxRecords bounds the table; 0 means no limit. Records that expire soonest are evicted first.
	MaxRecords int
	// IsPaged lets Sync return one page of changes at a time, so that reading a large
	// table neither blocks Redis nor times out.
	IsPaged bool
}

// A Record is one value in a table. The write with the latest Timestamp wins, so
// writes are idempotent.
type Record struct {
	Key   string
	Value []byte
	// Timestamp is when the value was current, by the store's clock, with microsecond
	// precision. In a write, the zero time means now.
	Timestamp time.Time
	// TTL is the lifetime from Timestamp. Sync does not report expiry as a change.
	TTL time.Duration
}

// Forever is the TTL of a record that should never expire.
const Forever = 100 * 365 * 24 * time.Hour

// ExpiresAt returns when the record expires, by the store's clock.
func (r Record) ExpiresAt() time.Time { return r.Timestamp.Add(r.TTL) }

// supersedes reports whether r is newer than old. Equal timestamps are ordered by
// value, so that every node picks the same record.
func (r Record) supersedes(old Record) bool {
	return r.Timestamp.After(old.Timestamp) || r.Timestamp.Equal(old.Timestamp) && bytes.Compare(r.Value, old.Value) > 0
}

// A Cursor is a read position in a table's sequence of changes.
type Cursor struct {
	epoch   string // Changes when the table is lost and recreated.
	version int64
}

// Changes is the result of Store.Sync.
type Changes struct {
	Records []Record // In order of writing.
	// IsFull means that Records is the start of a full copy of the table: the cursor
	// was zero, or belonged to an earlier epoch.
	IsFull bool
	// HasMore means that a paged table has more changes after Cursor.
	HasMore bool
	Cursor  Cursor
	Now     time.Time // The store's clock.
}

// A Value is a table with a single record. The last write wins.
type Value struct {
	Store Store
	Name  string
	TTL   time.Duration
}

// Load returns the value, or nil if the record does not exist or has expired.
func (v Value) Load(ctx context.Context) ([]byte, error) {
	changes, err := v.Store.Sync(ctx, Table{Name: v.Name}, Cursor{})
	if err != nil || len(changes.Records) == 0 {
		return nil, err
	}
	return changes.Records[0].Value, nil
}

// Save replaces the record.
func (v Value) Save(ctx context.Context, value []byte) error {
	_, err := v.Store.Sync(ctx, Table{Name: v.Name}, Cursor{}, Record{Key: "value", Value: value, TTL: v.TTL})
	return err
}
