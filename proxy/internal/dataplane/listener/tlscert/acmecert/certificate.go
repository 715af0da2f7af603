package acmecert

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddyserver/certmagic"
	"go.uber.org/zap"

	"github.com/tidegate/tidegate/internal/tlsfile"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/listener/tlscert"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

const (
	orderTimeout = 3 * time.Minute
	// minPublishDelay is the first delay, which then doubles, after a failed write to the cluster.
	minPublishDelay = time.Second
	// maxHandshakeWait bounds a handshake's wait for the first order.
	maxHandshakeWait = 25 * time.Second
)

// A Certificate keeps one host's certificate current while it runs. It implements
// tlscert.Managed.
type Certificate struct {
	host       string
	recordName string // Of its record, lease and hints in the cluster.
	account    *Account
	challenges *challengeStore
	current    atomic.Pointer[resource]

	// settled is closed once there is a valid certificate, or the first update has ended.
	settled     chan struct{}
	markSettled func()
	// isRequested is set if a handshake has found no valid certificate since the last order.
	isRequested atomic.Bool

	// These belong to Run.
	reporter      *tlscert.Reporter
	schedule      schedule
	isUnpublished bool // The last update could not write the certificate to the cluster.
}

// NewCertificate touches neither the storage nor the network. Host is in lower case.
func NewCertificate(host string, account *Account, events event.Recorder) *Certificate {
	c := &Certificate{
		host: host, recordName: account.caName + ":certificate:" + host, account: account,
		challenges: &challengeStore{account: account, key: path.Join("challenges", host)},
		settled:    make(chan struct{}), reporter: tlscert.NewReporter(host, events),
	}
	c.markSettled = sync.OnceFunc(func() { close(c.settled) })
	return c
}

// Bind loads the stored certificate, so that the first handshake has it.
func (c *Certificate) Bind() error {
	ctx := context.Background()
	c.current.Store(selectNewest(c.loadStored(ctx), c.loadAutocert(ctx)))
	return nil
}

// Content implements tlscert.Managed.
func (c *Certificate) Content() *tlsfile.Content {
	if r := c.current.Load(); r != nil {
		return r.content
	}
	return nil
}

// WaitForContent implements tlscert.Managed.
func (c *Certificate) WaitForContent() *tlsfile.Content {
	c.isRequested.Store(true)
	select {
	case <-c.settled:
	case <-time.After(maxHandshakeWait):
	}
	return c.Content()
}

// Drain releases the handshakes that wait for the first order, so that they do not
// delay a shutdown.
func (c *Certificate) Drain(context.Context) { c.markSettled() }

// Run updates the certificate periodically, and when another node has renewed it.
func (c *Certificate) Run(ctx context.Context) {
	wakeCh := make(chan struct{}, 1)
	c.account.options.Shared.watch(ctx, c.recordName, func() {
		select {
		case wakeCh <- struct{}{}:
		default:
		}
	})
	publishDelay := minPublishDelay
	for {
		c.isUnpublished = false
		isDue := c.getRemainingDelay() == 0
		err := c.update(ctx, isDue)
		c.markSettled()
		if ctx.Err() != nil {
			return
		}
		if isDue {
			c.recordAttempt(err)
		}
		if content := c.Content(); content != nil {
			c.reporter.ReportExpiry(content.Validity)
		}
		delay := min(c.getRemainingDelay(), updateInterval)
		if c.isUnpublished {
			delay = min(delay, publishDelay)
			publishDelay = min(2*publishDelay, updateInterval)
		}
		select {
		case <-ctx.Done():
			return
		case <-wakeCh:
			publishDelay = minPublishDelay
		case <-time.After(delay):
		}
	}
}

func (c *Certificate) getRemainingDelay() time.Duration {
	return c.schedule.getRemainingDelay(time.Now(), c.isRequested.Load())
}

func (c *Certificate) recordAttempt(err error) {
	c.isRequested.Store(false)
	if err == nil {
		c.schedule.recordSuccess(time.Now())
		return
	}
	c.schedule.recordFailure(time.Now())
	c.reporter.ReportFailure(fmt.Sprintf("Could not get a certificate for %s; the next attempt is within %v: %v.", c.host, c.schedule.retryDelay, err))
}

// update synchronizes the copies of the certificate and, if mayOrder is set, renews it
// when necessary. A storage error recurs, and is reported, on the next call that may order.
func (c *Certificate) update(ctx context.Context, mayOrder bool) error {
	c.adoptNewest(ctx) // The lock may be held for a whole order.
	unlock, err := c.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	stored, shared := c.adoptNewest(ctx)
	current := c.current.Load()
	if current.supersedes(shared) {
		c.saveShared(ctx, current)
	}
	if stored == nil || current.supersedes(stored) {
		err = c.writeStored(ctx, current)
	}
	if err != nil || !mayOrder {
		return err
	}
	return c.renewIfDue(ctx)
}

// adoptNewest serves the newest copy of the certificate, and returns the copies in the
// storage and in the cluster; either may be nil.
func (c *Certificate) adoptNewest(ctx context.Context) (stored, shared *resource) {
	stored, shared = c.loadStored(ctx), c.loadShared(ctx)
	c.setCurrent(selectNewest(stored, c.current.Load(), c.loadAutocert(ctx), shared))
	return stored, shared
}

// lock excludes other nodes of the cluster, and other processes that share the storage.
func (c *Certificate) lock(ctx context.Context) (unlock func(), err error) {
	select {
	case c.account.updateSlots <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	unlockShared := c.account.options.Shared.lock(ctx, c.recordName)
	release := func() {
		unlockShared()
		<-c.account.updateSlots
	}
	lockName := "update_" + c.host
	if err := c.account.storage.Lock(ctx, lockName); err != nil {
		release()
		return nil, err
	}
	return func() {
		_ = c.account.storage.Unlock(ctx, lockName) // A lock file that remains becomes stale.
		release()
	}, nil
}

// renewIfDue succeeds whenever a new certificate has been stored: certmagic can still
// fail after that, when it reloads a certificate whose common name is not the host.
func (c *Certificate) renewIfDue(ctx context.Context) error {
	err := c.runCertmagic(ctx)
	stored := c.loadStored(ctx)
	if stored == nil {
		return cmp.Or(err, fmt.Errorf("the certificate stored in %s is not usable for %s", c.account.storage.Path, c.host))
	}
	if stored.isSameCertificate(c.current.Load()) {
		return err
	}
	c.saveShared(ctx, stored)
	c.account.options.Shared.notifyWatchers(ctx, c.recordName)
	c.setCurrent(stored)
	return nil
}

// runCertmagic has certmagic obtain the stored certificate if it is missing, and renew
// it in the last third of its lifetime or when the CA's renewal information says so.
// The cache lasts for one call, so every error is returned instead of only logged.
func (c *Certificate) runCertmagic(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	var config *certmagic.Config
	cache := certmagic.NewCache(certmagic.CacheOptions{
		GetConfigForCert:   func(certmagic.Certificate) (*certmagic.Config, error) { return config, nil },
		RenewCheckInterval: updateInterval, Logger: zap.NewNop(),
	})
	defer cache.Stop()
	config = certmagic.New(cache, certmagic.Config{
		Issuers: []certmagic.Issuer{issuer{c.account, c.challenges}}, Storage: c.account.storage,
		OCSP: certmagic.OCSPConfig{DisableStapling: true}, Logger: zap.NewNop(),
	})
	return config.ManageSync(ctx, []string{c.host})
}

// setCurrent serves r, unless it is nil or already being served.
func (c *Certificate) setCurrent(r *resource) {
	if r == nil || r.isSameCertificate(c.current.Load()) {
		return
	}
	c.current.Store(r)
	c.reporter.ReportRenewal(r.content.Validity)
	if r.content.IsValidAt(time.Now()) {
		c.markSettled()
	}
}
