// Package h2client implements transport.Transport over HTTP/2, on the connections of package h2conn.
package h2client

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/upstream/transport"
	"github.com/tidegate/tidegate/proxy/internal/platform/h2conn"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
	"github.com/tidegate/tidegate/proxy/internal/platform/netpoll"
)

const (
	// ioTimeout bounds a write to the socket, which flow control does not block, and the wait
	// for the server's settings or the rest of a header block.
	ioTimeout = time.Minute
	// pingInterval exceeds five minutes, because by default gRPC servers disconnect a client that pings more often.
	pingInterval = 6 * time.Minute
	pingTimeout  = 15 * time.Second
)

// A Client holds the HTTP/2 connections to one server. It fills the oldest first, and opens
// another when each is at the server's limit of concurrent streams.
type Client struct {
	dialer *transport.Dialer
	conns  atomic.Pointer[[]*conn] // Replaced under mu, never modified.

	mu       sync.Mutex
	dialing  *conn // The connection that requests without a stream wait for, if any.
	isClosed bool
}

// A conn is a connection from the start of its dial.
type conn struct {
	dialedCh chan struct{} // Closed once either wire or dialErr is set.
	wire     *h2conn.Conn
	dialErr  error
	isUsed   atomic.Bool // It has had a stream.
}

// New returns a client that connects with dialer.
func New(dialer *transport.Dialer) *Client {
	c := &Client{dialer: dialer}
	c.conns.Store(new([]*conn))
	return c
}

// Close closes the connections, now or as their requests end. RoundTrip still works afterwards.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isClosed = true
	for _, conn := range *c.conns.Load() {
		conn.wire.Shutdown()
	}
}

// CloseIdle closes the connections that have been idle since before cutoff, and those whose
// server has stopped responding. It must be called periodically.
func (c *Client) CloseIdle(cutoff monotime.Instant) {
	for _, conn := range *c.conns.Load() {
		if since := conn.wire.GetIdleSince(); since != 0 && since < cutoff {
			conn.wire.Shutdown()
		}
		conn.wire.CheckLiveness(monotime.Now(), pingInterval, pingTimeout)
	}
}

var errNoStreams = exchange.Truncated.Wrap(errors.New("a new HTTP/2 connection closed or allows no streams"))

// openStream binds t.wire to a stream on a pooled connection, or on a new one.
func (c *Client) openStream(t *roundTrip, request h2conn.Request) error {
	if transport.HasConnectionAuth(t.Exchange.Headers) {
		return c.openPrivateStream(t, request)
	}
	var dialed *conn
	for {
		conns := c.conns.Load()
		for _, conn := range *conns {
			if conn.tryOpen(t, request) {
				return nil
			}
		}
		if dialed != nil && !dialed.isUsed.Load() {
			dialed.wire.Shutdown()
			t.Progress = transport.Unprocessed
			return errNoStreams
		}
		var isClosed bool
		dialed, isClosed = c.joinDial(conns)
		if isClosed {
			return c.openPrivateStream(t, request)
		}
		if dialed != nil {
			if err := t.waitForDial(dialed); err != nil {
				return err
			}
		}
	}
}

// openPrivateStream uses a connection that carries no other request.
func (c *Client) openPrivateStream(t *roundTrip, request h2conn.Request) error {
	private := &conn{dialedCh: make(chan struct{})}
	go c.runConn(private, false)
	defer func() { go private.shutDownAfterDial() }()
	if err := t.waitForDial(private); err != nil {
		return err
	}
	if !private.tryOpen(t, request) {
		return errNoStreams
	}
	return nil
}

func (c *conn) shutDownAfterDial() {
	<-c.dialedCh
	if c.dialErr == nil {
		c.wire.Shutdown()
	}
}

func (c *conn) tryOpen(t *roundTrip, request h2conn.Request) bool {
	if !c.wire.TryOpen(&t.wire, request) {
		return false
	}
	t.IsReused = c.isUsed.Load() || c.isUsed.Swap(true)
	return true
}

// joinDial returns the dial in progress, which it starts if necessary. It returns nil if the
// pool has changed since the caller loaded conns.
func (c *Client) joinDial(conns *[]*conn) (dialing *conn, isClosed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isClosed || c.conns.Load() != conns {
		return nil, c.isClosed
	}
	if c.dialing == nil {
		c.dialing = &conn{dialedCh: make(chan struct{})}
		go c.runConn(c.dialing, true)
	}
	return c.dialing, false
}

// runConn dials, and keeps a shared connection in the pool until it ends.
func (c *Client) runConn(dialing *conn, isShared bool) {
	endedCh := make(chan error, 1)
	dialing.wire, dialing.dialErr = c.dial(endedCh)
	if isShared {
		c.finishDial(dialing)
	}
	close(dialing.dialedCh)
	if isShared && dialing.dialErr == nil {
		<-endedCh //nolint:errcheck // Each stream has received the error.
		c.mu.Lock()
		defer c.mu.Unlock()
		c.conns.Store(new(slices.DeleteFunc(slices.Clone(*c.conns.Load()), func(other *conn) bool { return other == dialing })))
	}
}

// dial returns a connection once the server's settings, and so its limit of streams, are known.
// endedCh receives the result of its Run.
func (c *Client) dial(endedCh chan error) (*h2conn.Conn, error) {
	netConn, err := c.dialer.Dial(context.Background(), transport.HTTP2, func(socket *netpoll.Conn) net.Conn { return socket })
	if err != nil {
		return nil, err
	}
	wire := h2conn.NewClient(netConn, h2conn.Options{HeaderTimeout: ioTimeout, WriteTimeout: ioTimeout})
	go func() { endedCh <- wire.Run() }()
	select {
	case <-wire.Ready():
		return wire, nil
	case err := <-endedCh:
		return nil, exchange.Truncated.Wrap(err)
	}
}

func (c *Client) finishDial(dialed *conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dialing = nil
	switch {
	case dialed.dialErr != nil:
	case c.isClosed:
		dialed.wire.Shutdown()
	default:
		c.conns.Store(new(append(slices.Clone(*c.conns.Load()), dialed)))
	}
}
