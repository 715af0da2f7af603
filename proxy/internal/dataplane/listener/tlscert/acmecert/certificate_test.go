package acmecert

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

type unreachableCA struct{}

func (unreachableCA) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New("connection refused")
}

// failureRecorder records when each event occurred, in whole minutes since start.
type failureRecorder struct {
	start   time.Time
	mu      sync.Mutex
	minutes []int
}

func (r *failureRecorder) Record(event.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.minutes = append(r.minutes, int(time.Since(r.start).Minutes()))
}

func (r *failureRecorder) listMinutes() []int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.minutes)
}

func TestCertificate_BacksOffAfterFailedOrders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		account := newTestAccount(t, nil)
		account.httpClient.Transport = unreachableCA{}
		failures := &failureRecorder{start: time.Now()}
		certificate := NewCertificate("shop.test", account, failures)
		ctx, cancel := context.WithCancel(t.Context())
		go certificate.Run(ctx)

		time.Sleep(150 * time.Minute)
		assert.Equal(t, []int{0, 1, 4, 13, 40, 121}, failures.listMinutes())
		assert.Nil(t, certificate.WaitForContent())
		time.Sleep(time.Hour)
		assert.Equal(t, []int{151}, failures.listMinutes()[6:], "a handshake causes one early attempt")
		cancel()
		time.Sleep(time.Minute) // certmagic's lock goroutines end after 5 s.
	})
}

func TestSharedStore_RequiresSameSecretAndName(t *testing.T) {
	clusterStore, log := store.NewMemoryStore(), slog.New(slog.DiscardHandler)
	writer := NewSharedStore(clusterStore, "test", "secret", log)
	writer.save(t.Context(), "a", []byte("private key"), time.Hour)
	assert.Equal(t, "private key", string(writer.load(t.Context(), "a")))
	assert.Nil(t, NewSharedStore(clusterStore, "test", "other", log).load(t.Context(), "a"))

	changes, err := clusterStore.Sync(t.Context(), store.Table{Name: namePrefix + "a"}, store.Cursor{})
	require.NoError(t, err)
	assert.NotContains(t, string(changes.Records[0].Value), "private key")
	_, err = clusterStore.Sync(t.Context(), store.Table{Name: namePrefix + "b"}, store.Cursor{}, changes.Records...)
	require.NoError(t, err)
	assert.Nil(t, writer.load(t.Context(), "b"), "a record copied to another name")
}
