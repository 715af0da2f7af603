package filewatch

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWatch_ReportsEachChangeOnceAfterItSettles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		directory := t.TempDir()
		path, addedPath := filepath.Join(directory, "watched"), filepath.Join(directory, "added")
		baseline := Snapshot{}
		baseline.Add(path) // Does not exist yet.
		var changeCount atomic.Int64
		go Watch(t.Context(), baseline, func(watched Snapshot) {
			watched.Add(addedPath)
			changeCount.Add(1)
		})
		expectAfterPolls := func(pollCount time.Duration, expected int64) {
			t.Helper()
			time.Sleep(pollCount * pollInterval)
			synctest.Wait()
			assert.Equal(t, expected, changeCount.Load())
		}
		expectAfterPolls(3, 0)
		for size := range 3 {
			require.NoError(t, os.WriteFile(path, make([]byte, size), 0o600))
			expectAfterPolls(1, 0)
		}
		expectAfterPolls(1, 1)
		expectAfterPolls(3, 1)
		require.NoError(t, os.WriteFile(addedPath, nil, 0o600))
		expectAfterPolls(2, 2)
		require.NoError(t, os.Remove(path))
		expectAfterPolls(2, 3)
	})
}
