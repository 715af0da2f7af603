package store

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tidegate/tidegate/internal/redisconn"
	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

// runInBackground runs task until the test ends or stop is called.
func runInBackground(t testing.TB, task func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		task(ctx)
	}()
	stop = func() {
		cancel()
		<-done
	}
	t.Cleanup(stop)
	return stop
}

func openRedisStore(t testing.TB, text string) *RedisStore {
	url, err := redisconn.Parse(text)
	require.NoError(t, err)
	store := NewRedisStore(url, "test")
	t.Cleanup(func() { assert.NoError(t, store.Close()) })
	runInBackground(t, store.Run)
	return store
}

func TestStore_Contract(t *testing.T) {
	t.Parallel()
	stores := map[string]func(*testing.T) Store{
		"memory":        func(*testing.T) Store { return NewMemoryStore() },
		"Redis":         func(t *testing.T) Store { return openRedisStore(t, redistest.Start(t).URL()) },
		"Valkey":        func(t *testing.T) Store { return openRedisStore(t, redistest.StartValkey(t).URL()) },
		"Sentinel":      func(t *testing.T) Store { return openRedisStore(t, redistest.StartSentinel(t).URL()) },
		"Redis Cluster": func(t *testing.T) Store { return openRedisStore(t, redistest.StartCluster(t).URL()) },
	}
	for name, open := range stores {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testStoreContract(t, open(t))
		})
	}
}

func testStoreContract(t *testing.T, s Store) {
	for name, test := range map[string]func(*testing.T, Store){
		"cursor returns each change once": testCursor, "newest write wins in any order": testWriteOrder,
		"records expire": testExpiry, "table is bounded by MaxRecords": testMaxRecords,
		"hints notify watchers": testHints, "lease has one holder": testLease,
	} {
		t.Run(name, func(t *testing.T) { test(t, s) })
	}
}

func mustSync(t require.TestingT, s Store, table Table, since Cursor, writes ...Record) Changes {
	changes, err := s.Sync(context.Background(), table, since, writes...)
	require.NoError(t, err)
	return changes
}

func formatRecords(c Changes) []string {
	all := []string{}
	for _, r := range c.Records {
		all = append(all, r.Key+"="+string(r.Value))
	}
	return all
}

func newRecord(key, value string) Record {
	return Record{Key: key, Value: []byte(value), TTL: time.Hour}
}

func testCursor(t *testing.T, s Store) {
	table := Table{Name: "cursor"}
	assert.Empty(t, mustSync(t, s, table, Cursor{}).Records)
	first := mustSync(t, s, table, Cursor{}, newRecord("epoch", "1 2\n\x00\xff"), newRecord("b", ""))
	assert.True(t, first.IsFull)
	assert.Equal(t, []string{"epoch=1 2\n\x00\xff", "b="}, formatRecords(first))
	assert.True(t, first.Records[0].Timestamp.Equal(first.Now))
	assert.Equal(t, time.Hour, first.Records[0].TTL)

	second := mustSync(t, s, table, first.Cursor, newRecord("epoch", "z"), newRecord("epoch", "a"))
	assert.False(t, second.IsFull)
	assert.Equal(t, []string{"epoch=a"}, formatRecords(second))
	assert.Empty(t, mustSync(t, s, table, second.Cursor, second.Records...).Records, "a repeated write is no change")
	assert.Equal(t, []string{"b=", "epoch=a"}, formatRecords(mustSync(t, s, table, Cursor{"lost", 99})))
}

func testWriteOrder(t *testing.T, s Store) {
	base := time.Now().Truncate(time.Second)
	record := rapid.Custom(func(t *rapid.T) Record {
		return Record{
			Key: rapid.SampledFrom([]string{"a", "b"}).Draw(t, "key"), Value: rapid.SliceOfN(rapid.Byte(), 0, 2).Draw(t, "value"),
			Timestamp: base.Add(time.Duration(rapid.IntRange(0, 2).Draw(t, "stamp")) * time.Microsecond), TTL: Forever,
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		writes, newest := rapid.SliceOf(record).Draw(t, "writes"), map[string]Record{}
		for _, r := range writes {
			if r.supersedes(newest[r.Key]) {
				newest[r.Key] = r
			}
		}
		actual := mustSync(t, s, Table{Name: rand.Text()}, Cursor{}, writes...).Records
		require.Len(t, actual, len(newest))
		for _, r := range actual {
			assert.Equal(t, string(newest[r.Key].Value), string(r.Value))
			assert.True(t, newest[r.Key].ExpiresAt().Equal(r.ExpiresAt()))
		}
	})
}

func testExpiry(t *testing.T, s Store) {
	table, expired := Table{Name: "expiry"}, newRecord("late", "x")
	expired.Timestamp = time.Now().Add(-2 * time.Hour)
	changes := mustSync(t, s, table, Cursor{}, expired, newRecord("kept", "x"), Record{Key: "brief", TTL: 20 * time.Millisecond})
	assert.Equal(t, []string{"kept=x", "brief="}, formatRecords(changes))
	testkit.WaitUntil(t, "the record expires", func() bool { return len(mustSync(t, s, table, Cursor{}).Records) == 1 })
}

func testMaxRecords(t *testing.T, s Store) {
	var changes Changes
	for _, hours := range []time.Duration{3, 1, 4, 2} {
		changes = mustSync(t, s, Table{Name: "limit", MaxRecords: 2}, Cursor{}, Record{Key: fmt.Sprint(int(hours)), TTL: hours * time.Hour})
	}
	assert.Equal(t, []string{"3=", "4="}, formatRecords(changes))
}

func testHints(t *testing.T, s Store) {
	var wakeCount atomic.Int64
	s.Watch(t.Context(), "topic", func() { wakeCount.Add(1) })
	testkit.WaitUntil(t, "hints arrive", func() bool {
		require.NoError(t, s.Hint(t.Context(), "topic"))
		return wakeCount.Load() > 2
	})
}

func testLease(t *testing.T, s Store) {
	acquire := func(holder string, ttl time.Duration) string {
		actual, err := s.Acquire(t.Context(), "lease", holder, ttl)
		require.NoError(t, err)
		return actual
	}
	assert.Equal(t, "a", acquire("a", time.Hour))
	require.NoError(t, s.Release(t.Context(), "lease", "b"))
	assert.Equal(t, "a", acquire("b", time.Hour))
	require.NoError(t, s.Release(t.Context(), "lease", "a"))
	assert.Equal(t, "b", acquire("b", time.Hour))
	assert.Equal(t, "b", acquire("b", time.Millisecond))
	testkit.WaitUntil(t, "the lease expires", func() bool { return acquire("a", time.Hour) == "a" })
}

func FuzzParseRecord(f *testing.F) {
	f.Add("1798904050000000 1000000 {}")
	f.Fuzz(func(t *testing.T, stored string) {
		if r, ok := parseRecord("key", stored); ok {
			assert.Equal(t, " "+string(r.Value), stored[len(stored)-len(r.Value)-1:])
		}
	})
}
