package profilestore_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/redisconn"
	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
	"github.com/tidegate/tidegate/proxy/internal/admission/limiter"
	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/adaptive"
	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/endpoint"
	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/profilestore"
	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
	"github.com/tidegate/tidegate/proxy/internal/platform/concurrency"
)

// storedRecord is version 1 of the format, which later releases must still read.
const storedRecord = `{"version":1,"profiles":[{"template":["shop","GET","items","{id}"],"baseline":0.02,"time_scale":0.03,"throughput":100,"capacity":400}]}`

func getStoredProfiles() []limiter.Profile {
	return []limiter.Profile{{
		Template: endpoint.Template{"shop", "GET", "items", endpoint.Wildcard},
		Profile:  adaptive.Profile{Baseline: 0.02, TimeScale: 0.03, Throughput: 100, Capacity: 400},
	}}
}

// startStore runs a store for a new limiter. stop returns after the last save.
func startStore(t *testing.T, backends ...profilestore.Backend) (l *limiter.Limiter, stop func()) {
	l = limiter.New(limiter.Settings{Name: "shop", Limit: concurrency.Adaptive}, event.NewJournal("test"))
	profileStore := &profilestore.Store{Limiter: l, Backends: backends, Log: slog.New(slog.DiscardHandler)}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		profileStore.Run(ctx)
	}()
	return l, func() { cancel(); <-done }
}

func createFile(t *testing.T, content string) profilestore.File {
	file := profilestore.File(filepath.Join(t.TempDir(), "profiles", "shop.json"))
	require.NoError(t, file.Save(t.Context(), []byte(content)))
	return file
}

func TestStore_IgnoresAndReplacesUnusableRecord(t *testing.T) {
	for name, content := range map[string]string{
		"empty":         "",
		"truncated":     storedRecord[:60],
		"newer version": `{"version":2` + storedRecord[len(`{"version":1`):],
		"out of range":  `{"version":1,"profiles":[{"template":["shop"],"baseline":1e308,"time_scale":1,"throughput":1}]}`,
	} {
		synctest.Test(t, func(t *testing.T) {
			file := createFile(t, content)
			l, stop := startStore(t, file)
			synctest.Wait()
			assert.Empty(t, l.GetProfiles(), name)
			l.RestoreProfiles(getStoredProfiles())
			stop()
			saved, err := file.Load(t.Context())
			require.NoError(t, err)
			assert.JSONEq(t, storedRecord, string(saved), name)
		})
	}
}

func TestStore_PrefersFirstBackend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const other = `{"version":1,"profiles":[{"template":["shop","GET","items","{id}"],"baseline":5,"time_scale":5,"throughput":1}]}`
		l, stop := startStore(t, createFile(t, storedRecord), createFile(t, other))
		defer stop()
		synctest.Wait()
		assert.Equal(t, getStoredProfiles(), l.GetProfiles())
	})
}

func TestStore_RetriesFailedSave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		directory := string(createFile(t, "")) // It is a file, so saving fails.
		path := filepath.Join(directory, "shop.json")
		l, stop := startStore(t, profilestore.File(path))
		defer stop()
		synctest.Wait()
		l.RestoreProfiles(getStoredProfiles())
		time.Sleep(time.Minute + time.Second)
		require.NoError(t, os.Remove(directory))
		time.Sleep(time.Minute)
		assert.FileExists(t, path)
	})
}

func TestStore_RestoresFromRedis(t *testing.T) {
	url, err := redisconn.Parse(redistest.Start(t).URL())
	require.NoError(t, err)
	redis := store.NewRedisStore(url, "test")
	t.Cleanup(func() { assert.NoError(t, redis.Close()) })
	value := store.Value{Store: redis, Name: "profiles:shop", TTL: profilestore.MaxAge}
	absent, err := value.Load(t.Context())
	require.NoError(t, err)
	require.Nil(t, absent)
	for _, content := range []string{"an earlier record", storedRecord} {
		require.NoError(t, value.Save(t.Context(), []byte(content)))
	}
	l, stop := startStore(t, createFile(t, "corrupt"), value)
	defer stop()
	testkit.WaitUntil(t, "the profiles are restored", func() bool { return len(l.GetProfiles()) > 0 })
	assert.Equal(t, getStoredProfiles(), l.GetProfiles())
}

func TestFile_RemovesExpiredRecords(t *testing.T) {
	file := createFile(t, storedRecord)
	expired := time.Now().Add(-profilestore.MaxAge - time.Hour)
	require.NoError(t, os.Chtimes(string(file), expired, expired))
	record, err := file.Load(t.Context())
	require.NoError(t, err)
	assert.Nil(t, record)
	assert.NoFileExists(t, string(file))
}
