package tlsfile

import (
	"context"
	"crypto/tls"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// Config waits for a refresh, for maxRefreshWait at most, only if the previous one is
// older than maxConfigAge: the files may have rotated long ago while the client was idle.
const maxConfigAge, maxRefreshWait = 2 * PollInterval, 250 * time.Millisecond

// A Client provides the TLS configuration for outgoing connections, and rebuilds it
// when its files rotate. It needs no closing, and is safe for concurrent use.
type Client struct {
	roots, keyPair *File
	hasFiles       bool
	configure      func(*tls.Config)
	config         atomic.Pointer[tls.Config]

	mu           sync.Mutex
	refreshedAt  time.Time
	isRefreshing bool
	readyCh      <-chan struct{} // Closed when Config need not wait for the latest refresh.
}

// NewClient returns a client that trusts roots and presents keyPair; either may be
// zero. It calls configure on each configuration that it builds.
func NewClient(roots, keyPair Snapshot, configure func(*tls.Config)) *Client {
	c := &Client{roots: NewFile(roots), keyPair: NewFile(keyPair), hasFiles: roots.Path+keyPair.Path != "", configure: configure}
	c.buildConfig()
	return c
}

// Config returns the configuration for a new connection, which the caller must not modify.
// The files are checked on another goroutine, so a blocked file system does not block dials.
func (c *Client) Config() *tls.Config {
	if c.hasFiles {
		<-c.startRefreshIfDue()
	}
	return c.config.Load()
}

// startRefreshIfDue starts one refresh at a time, PollInterval apart, and returns readyCh.
func (c *Client) startRefreshIfDue() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if age := time.Since(c.refreshedAt); age >= PollInterval && !c.isRefreshing {
		ctx, markReady := context.WithTimeout(context.Background(), maxRefreshWait)
		if age <= maxConfigAge {
			markReady()
		}
		c.isRefreshing = true
		c.readyCh = ctx.Done()
		go c.refresh(markReady)
	}
	return c.readyCh
}

// refresh discards errors: the previous content stays in use, and a node reports
// errors once for each file instead of once for each client.
func (c *Client) refresh(markReady func()) {
	defer markReady()
	rootsChanged, _ := c.roots.Refresh()
	keyPairChanged, _ := c.keyPair.Refresh()
	if rootsChanged || keyPairChanged {
		c.buildConfig()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refreshedAt = time.Now()
	c.isRefreshing = false
}

func (c *Client) buildConfig() {
	config := &tls.Config{RootCAs: c.roots.Content().Roots}
	if certificate := c.keyPair.Content().Certificate; certificate != nil {
		config.Certificates = []tls.Certificate{*certificate}
	}
	c.configure(config)
	c.config.Store(config)
}

// NewTransport returns a RoundTripper that works as template does, with the client's
// current configuration. The caller may modify template until the first request.
func (c *Client) NewTransport(template *http.Transport) http.RoundTripper {
	// Clone enables HTTP/2 on a template without a TLS configuration, and its copy
	// would then disagree with the replaced configuration about ALPN.
	template.TLSClientConfig = new(tls.Config)
	return &transport{client: c, template: template}
}

// A transport replaces its http.Transport after a rotation, since crypto/tls has no
// callback for root certificates.
type transport struct {
	client   *Client
	template *http.Transport

	mu      sync.Mutex
	config  *tls.Config
	current *http.Transport // Built from config; nil before the first request.
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	return t.getTransport(t.client.Config()).RoundTrip(request)
}

func (t *transport) getTransport(config *tls.Config) *http.Transport {
	t.mu.Lock()
	defer t.mu.Unlock()
	if config != t.config {
		if t.current != nil {
			t.current.CloseIdleConnections()
		}
		t.config, t.current = config, t.template.Clone()
		t.current.TLSClientConfig = config.Clone()
	}
	return t.current
}

// CloseIdleConnections is called by http.Client's method of the same name.
func (t *transport) CloseIdleConnections() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.current != nil {
		t.current.CloseIdleConnections()
	}
}
