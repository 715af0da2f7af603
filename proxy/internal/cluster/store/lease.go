package store

import (
	"context"
	"sync"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/platform/periodic"
)

// A Lease elects one node at a time for a task. It is safe for concurrent use.
type Lease struct {
	store           Store
	name, candidate string
	ttl             time.Duration

	mu        sync.Mutex
	holder    string
	expiresAt time.Time
}

// NewLease returns a lease for which candidate competes during Run. A holder that
// crashes is replaced within 4/3 of ttl.
func NewLease(store Store, name, candidate string, ttl time.Duration) *Lease {
	return &Lease{store: store, name: name, candidate: candidate, ttl: ttl}
}

// Run acquires and renews the lease, and releases it when ctx ends.
func (l *Lease) Run(ctx context.Context) {
	periodic.RunImmediately(ctx, l.ttl/3, func() {
		ctx, cancel := context.WithTimeout(ctx, l.ttl/2)
		defer cancel()
		requestedAt := time.Now() // The store's TTL starts later, so the lease expires locally first.
		if holder, err := l.store.Acquire(ctx, l.name, l.candidate, l.ttl); err == nil {
			l.setHolder(holder, requestedAt.Add(l.ttl))
		}
	})
	if l.IsHeld() {
		l.setHolder("", time.Time{})
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), l.ttl/3)
		defer cancel()
		_ = l.store.Release(ctx, l.name, l.candidate) // Otherwise it expires.
	}
}

func (l *Lease) setHolder(holder string, expiresAt time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holder, l.expiresAt = holder, expiresAt
}

// Holder returns the current holder, or "" if the store has been unreachable for ttl.
func (l *Lease) Holder() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Now().Before(l.expiresAt) {
		return l.holder
	}
	return ""
}

// IsHeld reports whether this node holds the lease.
func (l *Lease) IsHeld() bool { return l.Holder() == l.candidate }
