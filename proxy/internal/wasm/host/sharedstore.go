package host

import (
	"encoding/binary"
	"errors"
	"hash/maphash"
	"maps"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

const (
	shardCount = 32
	// valueOverhead is the bytes accounted per entry in addition to its key and data.
	valueOverhead = 128
	// sweepInterval is the minimum time between two scans for expired entries.
	sweepInterval = 250 * time.Millisecond
)

// Errors from SharedStore.Set and SharedStore.Add.
var (
	ErrFull     = errors.New("the shared store is full")
	ErrConflict = errors.New("the shared value's version does not match")
)

// A SharedStore is the key-value store shared by all instances and versions of one gate or vm_id. When it is full,
// writes that would grow it fail: entries are never evicted before they expire. It is safe for concurrent use.
type SharedStore struct {
	limit, bytes atomic.Int64
	refused      atomic.Uint64
	nextSweep    atomic.Int64 // A monotime.Instant.
	seed         maphash.Seed
	shards       [shardCount]valueShard

	queuesMu sync.Mutex
	queues   map[string]*SharedQueue
}

type valueShard struct {
	mu      sync.Mutex
	values  map[string]*value
	version uint32
	_       [104]byte // Padding against false sharing.
}

type value struct {
	data      []byte
	expiresAt monotime.Instant // Zero means never.
	version   uint32
}

func (v *value) isLive(now monotime.Instant) bool {
	return v != nil && (v.expiresAt == 0 || now < v.expiresAt)
}

// lockShard locks and returns key's shard. If the store is over half full, it first deletes expired entries.
func (s *SharedStore) lockShard(key []byte, now monotime.Instant) *valueShard {
	if next := s.nextSweep.Load(); int64(now) >= next && s.bytes.Load() > s.limit.Load()/2 &&
		s.nextSweep.CompareAndSwap(next, int64(now.Add(sweepInterval))) {
		s.deleteExpired(now)
	}
	shard := &s.shards[maphash.Bytes(s.seed, key)%shardCount]
	shard.mu.Lock()
	return shard
}

func (s *SharedStore) deleteExpired(now monotime.Instant) {
	for i := range s.shards {
		shard := &s.shards[i]
		shard.mu.Lock()
		for key, v := range shard.values {
			if !v.isLive(now) {
				s.deleteLocked(shard, key)
			}
		}
		shard.mu.Unlock()
	}
}

func (s *SharedStore) deleteLocked(shard *valueShard, key string) {
	if v := shard.values[key]; v != nil {
		s.bytes.Add(-int64(valueOverhead + len(key) + len(v.data)))
		delete(shard.values, key)
	}
}

// Get appends key's value to buffer and returns the result and the value's version, which is zero if key is absent.
func (s *SharedStore) Get(key, buffer []byte, now monotime.Instant) (data []byte, version uint32) {
	shard := s.lockShard(key, now)
	defer shard.mu.Unlock()
	if v := shard.values[string(key)]; v.isLive(now) {
		return append(buffer, v.data...), v.version
	}
	return buffer, 0
}

// Set stores a copy of data that expires after ttl, or never if ttl is zero. If version
// is nonzero and differs from the existing value's version, Set returns ErrConflict.
func (s *SharedStore) Set(key, data []byte, version uint32, ttl time.Duration, now monotime.Instant) error {
	shard := s.lockShard(key, now)
	defer shard.mu.Unlock()
	if v := shard.values[string(key)]; version != 0 && v.isLive(now) && v.version != version {
		return ErrConflict
	}
	return s.storeLocked(shard, key, data, computeExpiry(now, ttl))
}

// Delete removes a value.
func (s *SharedStore) Delete(key []byte, now monotime.Instant) {
	shard := s.lockShard(key, now)
	defer shard.mu.Unlock()
	s.deleteLocked(shard, string(key))
}

// Add adds delta to the counter at key and returns the sum. A counter is a little-endian int64 that starts
// at zero and expires ttl after its creation. A delta of zero reads the counter without creating it.
func (s *SharedStore) Add(key []byte, delta int64, ttl time.Duration, now monotime.Instant) (int64, error) {
	shard := s.lockShard(key, now)
	defer shard.mu.Unlock()
	sum, expiresAt := delta, computeExpiry(now, ttl)
	if v := shard.values[string(key)]; v.isLive(now) && len(v.data) == 8 {
		sum, expiresAt = sum+int64(binary.LittleEndian.Uint64(v.data)), v.expiresAt
	}
	if delta == 0 {
		return sum, nil
	}
	var data [8]byte
	binary.LittleEndian.PutUint64(data[:], uint64(sum))
	return sum, s.storeLocked(shard, key, data[:], expiresAt)
}

func computeExpiry(now monotime.Instant, ttl time.Duration) monotime.Instant {
	if ttl <= 0 {
		return 0
	}
	return max(now.Add(ttl), 0) // An overflow means no expiry.
}

func (s *SharedStore) storeLocked(shard *valueShard, key, data []byte, expiresAt monotime.Instant) error {
	v := shard.values[string(key)]
	growth := int64(valueOverhead + len(key) + len(data))
	if v != nil {
		growth = int64(len(data) - len(v.data))
	}
	if growth != 0 {
		if err := s.reserveBytes(growth); err != nil {
			return err
		}
	}
	if v == nil {
		v = new(value)
		shard.values[string(key)] = v
	}
	if len(v.data) != len(data) {
		v.data = make([]byte, len(data))
	}
	copy(v.data, data)
	shard.version = max(shard.version+1, 1)
	v.expiresAt, v.version = expiresAt, shard.version
	return nil
}

// reserveBytes adds growth, which may be negative, to the store's size, or returns ErrFull.
func (s *SharedStore) reserveBytes(growth int64) error {
	if total := s.bytes.Add(growth); growth > 0 && total > s.limit.Load() {
		s.bytes.Add(-growth)
		s.refused.Add(1)
		return ErrFull
	}
	return nil
}

// openSharedStore returns the store of the gates with vmID. It exists for as long as a version of one of them does.
func (e *Engine) openSharedStore(vmID string) *SharedStore {
	e.storesMu.Lock()
	defer e.storesMu.Unlock()
	maps.DeleteFunc(e.stores, func(_ string, s weak.Pointer[SharedStore]) bool { return s.Value() == nil })
	store := e.stores[vmID].Value()
	if store == nil {
		store = newSharedStore()
		e.stores[vmID] = weak.Make(store)
	}
	return store
}

// FindSharedStore returns the store of the gates with vmID, or nil if there are none.
func (e *Env) FindSharedStore(vmID string) *SharedStore {
	engine := e.Module.engine
	engine.storesMu.Lock()
	defer engine.storesMu.Unlock()
	return engine.stores[vmID].Value()
}

func newSharedStore() *SharedStore {
	s := &SharedStore{seed: maphash.MakeSeed(), queues: map[string]*SharedQueue{}}
	for i := range s.shards {
		s.shards[i].values = map[string]*value{}
	}
	return s
}
