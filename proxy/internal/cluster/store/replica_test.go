package store

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

// A spyStore calls onSync with the writes and the result of each Sync.
type spyStore struct {
	Store
	onSync func(writes []Record, changes Changes)
}

func (s spyStore) Sync(ctx context.Context, table Table, since Cursor, writes ...Record) (Changes, error) {
	changes, err := s.Store.Sync(ctx, table, since, writes...)
	s.onSync(writes, changes)
	return changes, err
}

func TestReplica_SyncsLargeTableInPages(t *testing.T) {
	t.Parallel()
	store := openRedisStore(t, redistest.Start(t).URL())
	for name, table := range map[string]struct{ records, size int }{"many": {2100, 1}, "large": {24, 100 << 10}} {
		options := ReplicaOptions[string]{Name: name}
		writer := NewReplica(spyStore{store, func(writes []Record, _ Changes) { assert.Less(t, len(writes), table.records) }}, options)
		for i := range table.records {
			writer.Set(strconv.Itoa(i), strings.Repeat("x", table.size), time.Hour)
		}
		require.NoError(t, writer.Sync(t.Context()))

		var reader *Replica[string]
		pageCount, recordCount := 0, 0
		reader = NewReplica(spyStore{store, func(_ []Record, changes Changes) {
			assert.False(t, reader.SyncStatus().IsConnected(), "a partial read does not count as a sync")
			pageCount++
			recordCount += len(changes.Records)
		}}, options)
		require.NoError(t, reader.Sync(t.Context()))
		assert.True(t, reader.SyncStatus().IsConnected())
		assert.Equal(t, []int{2, table.records}, []int{pageCount, recordCount}, name)

		writer.store = spyStore{store, func(writes []Record, _ Changes) { assert.Empty(t, writes, "Redis has lost nothing") }}
		writer.cursor = Cursor{}
		require.NoError(t, writer.Sync(t.Context()))
		assert.Empty(t, writer.dirtyKeys)
	}
}
