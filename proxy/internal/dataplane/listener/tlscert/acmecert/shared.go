package acmecert

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
	"github.com/tidegate/tidegate/proxy/internal/platform/periodic"
)

const (
	storeTimeout      = 2 * time.Second
	leaseTTL          = 10 * time.Second
	leasePollInterval = 250 * time.Millisecond
	// keyIterationCount slows down guessing the secret from a copy of Redis. It is
	// part of the stored format.
	keyIterationCount = 600_000
	recordKey         = "aes-256-gcm"
	namePrefix        = "acme:"
)

// A SharedStore exchanges encrypted records and locks through the cluster's store.
// Every operation is best effort: errors are logged, and the node continues alone.
// A nil SharedStore shares nothing.
type SharedStore struct {
	store     store.Store
	getCipher func() cipher.AEAD
	log       *slog.Logger
	warnings  rate.Sometimes
}

// NewSharedStore returns a store whose records only nodes with the same clusterName
// and secret can read or write. The secret must not be empty.
func NewSharedStore(clusterStore store.Store, clusterName, secret string, log *slog.Logger) *SharedStore {
	s := &SharedStore{store: clusterStore, log: log}
	s.warnings.Interval = time.Minute
	s.getCipher = sync.OnceValue(func() cipher.AEAD {
		// These fail only for other sizes of key, or another cipher.
		key, _ := pbkdf2.Key(sha256.New, secret, []byte("tidegate acme storage "+clusterName), keyIterationCount, 32)
		block, _ := aes.NewCipher(key)
		aead, _ := cipher.NewGCMWithRandomNonce(block)
		return aead
	})
	return s
}

// callStore runs operation with a timeout, unless ctx has ended, and reports whether it succeeded.
func (s *SharedStore) callStore(ctx context.Context, operation func(context.Context) error) bool {
	if s == nil || ctx.Err() != nil {
		return false
	}
	callCtx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	err := operation(callCtx)
	if err != nil && ctx.Err() == nil {
		s.warnings.Do(func() { s.log.Warn("cannot share ACME state through Redis; using local storage only", "error", err) })
	}
	return err == nil
}

// load returns nil if the record is missing, empty or unreadable.
func (s *SharedStore) load(ctx context.Context, name string) []byte {
	var changes store.Changes
	s.callStore(ctx, func(ctx context.Context) (err error) {
		changes, err = s.store.Sync(ctx, store.Table{Name: namePrefix + name}, store.Cursor{})
		return err
	})
	for _, record := range changes.Records {
		if record.Key != recordKey {
			continue
		}
		value, err := s.getCipher().Open(nil, nil, record.Value, []byte(name))
		if err == nil {
			return value
		}
		s.warnings.Do(func() {
			s.log.Warn("cannot decrypt another node's ACME record; give every node the same secret in [listener.acme]", "record", name)
		})
	}
	return nil
}

// save reports false if the store failed.
func (s *SharedStore) save(ctx context.Context, name string, value []byte, ttl time.Duration) bool {
	if s == nil {
		return true
	}
	record := store.Record{Key: recordKey, Value: s.getCipher().Seal(nil, nil, value, []byte(name)), TTL: ttl}
	return s.callStore(ctx, func(ctx context.Context) error {
		_, err := s.store.Sync(ctx, store.Table{Name: namePrefix + name}, store.Cursor{}, record)
		return err
	})
}

// notifyWatchers wakes every node that watches name.
func (s *SharedStore) notifyWatchers(ctx context.Context, name string) {
	s.callStore(ctx, func(ctx context.Context) error { return s.store.Hint(ctx, namePrefix+name) })
}

// watch calls wake after notifyWatchers and after a reconnection, until ctx ends.
func (s *SharedStore) watch(ctx context.Context, name string, wake func()) {
	if s != nil {
		s.store.Watch(ctx, namePrefix+name, wake)
	}
}

// lock waits until this node holds the named lease, the store fails or ctx ends. If
// ctx ends before unlock is called, the lease is left to expire.
func (s *SharedStore) lock(ctx context.Context, name string) (unlock func()) {
	self, holder := rand.Text(), ""
	acquire := func(ctx context.Context) (err error) {
		holder, err = s.store.Acquire(ctx, namePrefix+name, self, leaseTTL)
		return err
	}
	for holder != self {
		if holder != "" {
			select {
			case <-ctx.Done():
			case <-time.After(leasePollInterval):
			}
		}
		if !s.callStore(ctx, acquire) {
			return func() {}
		}
	}
	renewalCtx, stopRenewal := context.WithCancel(ctx)
	var renewal sync.WaitGroup
	renewal.Go(func() { periodic.Run(renewalCtx, leaseTTL/3, func() { s.callStore(renewalCtx, acquire) }) })
	return func() {
		stopRenewal()
		renewal.Wait()
		s.callStore(ctx, func(ctx context.Context) error { return s.store.Release(ctx, namePrefix+name, self) })
	}
}
