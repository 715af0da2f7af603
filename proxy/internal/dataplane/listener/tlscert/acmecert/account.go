// Package acmecert obtains and renews certificates from an ACME CA with certmagic.
// The local storage directory is authoritative, so a node never needs Redis to serve;
// the cluster's store carries encrypted copies of certificates and challenges.
package acmecert

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"path/filepath"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"

	"github.com/tidegate/tidegate/internal/tlsfile"
	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
)

const (
	// accountKeyFile has the name and format that autocert uses, so that an account
	// from an earlier release stays in use.
	accountKeyFile = "acme_account+key"
	// maxConcurrentUpdates keeps a start with many hosts within a CA's request rate.
	maxConcurrentUpdates = 4
	requestTimeout       = 30 * time.Second
)

// Options configure an Account.
type Options struct {
	Directory        *url.URL
	Email            string
	StorageDirectory string
	TLS              *tlsfile.Client // For connections to the CA.
	// HasHTTPListener enables the HTTP-01 challenge besides TLS-ALPN-01.
	HasHTTPListener bool
	Shared          *SharedStore
}

// An Account is a registration with one CA. It is safe for concurrent use.
type Account struct {
	options     Options
	caName      string
	storage     *certmagic.FileStorage
	httpClient  *http.Client
	updateSlots chan struct{}
	keyMu       sync.Mutex
}

// NewAccount touches neither the storage nor the network.
func NewAccount(options Options) *Account {
	// Each CA has its own directory, or a staging certificate would still be served
	// after the switch to production.
	caName := url.PathEscape(options.Directory.Hostname())
	transport := options.TLS.NewTransport(&http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute})
	return &Account{
		options: options, caName: caName,
		storage:     &certmagic.FileStorage{Path: filepath.Join(options.StorageDirectory, caName)},
		httpClient:  &http.Client{Transport: transport, Timeout: requestTimeout},
		updateSlots: make(chan struct{}, maxConcurrentUpdates),
	}
}

// Bind checks that the storage is writable. Otherwise every start would order new
// certificates, until the CA's rate limit refused them.
func (a *Account) Bind() error {
	const probeKey = "writable"
	ctx := context.Background()
	if err := errors.Join(a.storage.Store(ctx, probeKey, nil), a.storage.Delete(ctx, probeKey)); err != nil {
		return fmt.Errorf("acme: cannot store certificates in %s; set storage to a writable directory: %w", a.storage.Path, err)
	}
	return nil
}

// Close closes the connections to the CA.
func (a *Account) Close() error {
	a.httpClient.CloseIdleConnections()
	return nil
}

// loadKey returns the account key from the storage, else from the cluster, else a new
// one, and stores it wherever it was missing.
func (a *Account) loadKey(ctx context.Context) (crypto.Signer, error) {
	a.keyMu.Lock()
	defer a.keyMu.Unlock()
	recordName := a.caName + ":account"
	sharedPEM := a.options.Shared.load(ctx, recordName)
	keyPEM, err := a.storage.Load(ctx, accountKeyFile)
	if errors.Is(err, fs.ErrNotExist) {
		keyPEM, err = a.createKeyFile(ctx, sharedPEM)
	}
	if err != nil {
		return nil, err
	}
	keys, err := tlsfile.ParsePrivateKeys(a.storage.Filename(accountKeyFile), string(keyPEM))
	if err != nil {
		return nil, err
	}
	if sharedPEM == nil {
		a.options.Shared.save(ctx, recordName, keyPEM, store.Forever)
	}
	return keys[0], nil
}

// createKeyFile stores keyPEM, or a new key if that is nil.
func (a *Account) createKeyFile(ctx context.Context, keyPEM []byte) ([]byte, error) {
	if keyPEM == nil {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err == nil {
			keyPEM, err = certmagic.PEMEncodePrivateKey(key)
		}
		if err != nil {
			return nil, err
		}
	}
	return keyPEM, a.storage.Store(ctx, accountKeyFile, keyPEM)
}
