package acmecert

import (
	"context"
	"crypto/tls"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/mholt/acmez/v3"
	"github.com/mholt/acmez/v3/acme"
)

// challengeCacheTTL is the minimum time between two reads of a host's pending challenge,
// which any client can request.
const challengeCacheTTL = 500 * time.Millisecond

// A challengeStore holds the key authorization of a host's pending challenge, in the
// storage and in the cluster, so that any node can respond to the CA.
type challengeStore struct {
	account *Account
	key     string // The storage key, and the record name in the cluster.

	mu       sync.Mutex // Held during a read.
	cached   string
	cachedAt time.Time // When the read of cached started.
}

// Present implements acmez.Solver. The CA validates after it returns, so it waits
// until every node's cache has expired.
func (s *challengeStore) Present(ctx context.Context, challenge acme.Challenge) error {
	s.account.options.Shared.save(ctx, s.key, []byte(challenge.KeyAuthorization), orderTimeout)
	defer time.Sleep(challengeCacheTTL)
	return s.account.storage.Store(ctx, s.key, []byte(challenge.KeyAuthorization))
}

// CleanUp implements acmez.Solver.
func (s *challengeStore) CleanUp(ctx context.Context, _ acme.Challenge) error {
	s.account.options.Shared.save(ctx, s.key, nil, orderTimeout)
	return s.account.storage.Delete(ctx, s.key)
}

// getKeyAuthorization returns "" if no challenge is pending. Calls that queue behind a
// slow read share the next one, since the cache's age is taken at the time of the call.
func (s *challengeStore) getKeyAuthorization() string {
	calledAt := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if calledAt.Sub(s.cachedAt) >= challengeCacheTTL {
		s.cachedAt = time.Now()
		s.cached = string(s.loadKeyAuthorization(context.Background()))
	}
	return s.cached
}

func (s *challengeStore) loadKeyAuthorization(ctx context.Context) []byte {
	// A process that crashed may have left an older file.
	if info, err := s.account.storage.Stat(ctx, s.key); err == nil && time.Since(info.Modified) < orderTimeout {
		content, _ := s.account.storage.Load(ctx, s.key) // CleanUp may just have deleted it.
		return content
	}
	return s.account.options.Shared.load(ctx, s.key)
}

// NewChallengeCertificate implements tlscert.Managed.
func (c *Certificate) NewChallengeCertificate() (*tls.Certificate, error) {
	keyAuthorization := c.challenges.getKeyAuthorization()
	if keyAuthorization == "" {
		return nil, fmt.Errorf("no ACME challenge is pending for %s", c.host)
	}
	return acmez.TLSALPN01ChallengeCert(acme.Challenge{Identifier: acme.Identifier{Type: "dns", Value: c.host}, KeyAuthorization: keyAuthorization})
}

// NewChallengeResponder returns a function that returns the body of the pending HTTP-01
// challenge for a host and token. It returns nil if byHost is empty.
func NewChallengeResponder(byHost map[string][]*Certificate) func(host, token string) (body string, isPending bool) {
	if len(byHost) == 0 {
		return nil
	}
	return func(host, token string) (string, bool) {
		for _, c := range byHost[host] {
			if body := c.challenges.getKeyAuthorization(); strings.HasPrefix(body, token+".") {
				return body, true
			}
		}
		return "", false
	}
}
