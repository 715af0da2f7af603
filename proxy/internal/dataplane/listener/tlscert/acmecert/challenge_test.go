package acmecert

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mholt/acmez/v3/acme"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/tlsfile"
	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
)

type syncCountingStore struct {
	store.Store
	syncCount int
}

func (s *syncCountingStore) Sync(ctx context.Context, table store.Table, cursor store.Cursor, records ...store.Record) (store.Changes, error) {
	s.syncCount++
	return s.Store.Sync(ctx, table, cursor, records...)
}

func newTestAccount(t *testing.T, shared *SharedStore) *Account {
	return NewAccount(Options{
		Directory: &url.URL{Scheme: "https", Host: "127.0.0.1"}, StorageDirectory: t.TempDir(), Shared: shared,
		TLS: tlsfile.NewClient(tlsfile.Snapshot{}, tlsfile.Snapshot{}, func(*tls.Config) {}),
	})
}

func TestChallenge_BoundsReadsAndIsVisibleOncePresented(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clusterStore := &syncCountingStore{Store: store.NewMemoryStore()}
		shared := NewSharedStore(clusterStore, "test", "secret", slog.New(slog.DiscardHandler))
		ordering := NewCertificate("shop.test", newTestAccount(t, shared), nil)
		responding := NewCertificate("shop.test", newTestAccount(t, shared), nil)
		getResponse := NewChallengeResponder(map[string][]*Certificate{"shop.test": {responding}})
		for range 1000 {
			_, isPending := getResponse("shop.test", "token")
			require.False(t, isPending)
			_, err := responding.NewChallengeCertificate()
			require.Error(t, err)
			time.Sleep(1900 * time.Microsecond)
		}
		assert.Equal(t, 4, clusterStore.syncCount, "reads for 2,000 requests in 1.9 s")

		require.NoError(t, ordering.challenges.Present(t.Context(), acme.Challenge{KeyAuthorization: "token.key"}))
		body, isPending := getResponse("shop.test", "token")
		assert.True(t, isPending)
		assert.Equal(t, "token.key", body)
	})
}
