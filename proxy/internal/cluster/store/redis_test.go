package store

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

func TestRedisStore_FullRedisRefusesEveryWrite(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	store, client, table := openRedisStore(t, server.URL()), server.NewClient(), Table{Name: "used"}
	record := Record{Key: "key", Value: []byte("1"), TTL: time.Hour}
	_, err := store.Sync(t.Context(), table, Cursor{}, record)
	require.NoError(t, err)
	// A record that has expired makes the script delete, which Redis allows at maxmemory.
	require.NoError(t, client.Do(t.Context(), "ZADD", store.keys.Key(table.Name, "expiries"), 1, "expired").Err())
	require.NoError(t, client.ConfigSet(t.Context(), "maxmemory", "1").Err())

	for _, name := range []string{table.Name, "unused"} {
		_, err = store.Sync(t.Context(), Table{Name: name}, Cursor{}, record)
		assert.ErrorContains(t, err, "OOM", name)
	}
	changes, err := store.Sync(t.Context(), table, Cursor{})
	require.NoError(t, err)
	assert.Len(t, changes.Records, 1)
}
