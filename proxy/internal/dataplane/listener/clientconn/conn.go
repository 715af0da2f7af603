// Package clientconn holds what the HTTP/1 and HTTP/2 servers share: a client's
// connection, the listener's interface, and the parsing of a request target.
package clientconn

import (
	"bytes"
	"context"
	"net"
	"net/netip"
	"sync/atomic"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/membudget"
	"github.com/tidegate/tidegate/proxy/internal/platform/netpoll"
	"github.com/tidegate/tidegate/proxy/internal/platform/workerpool"
)

// A Listener is the listener that accepted a connection. Its results change with reloads.
type Listener interface {
	// NewRequest returns the request that will respond to ex through w: with ex.Error or
	// ex.Verdict if the protocol server has set one. It neither blocks nor writes.
	NewRequest(ex *exchange.Exchange, w exchange.ResponseWriter) Request
	// Settings returns the current configuration.
	Settings() *config.Listener
	// IsShuttingDown reports whether clients should be asked to reconnect after a response.
	IsShuttingDown() bool
	// Draining returns a context that ends when idle connections must close.
	Draining() context.Context
}

// A Conn is a client's connection, after any PROXY header and TLS handshake.
type Conn struct {
	Listener Listener
	Socket   *netpoll.Conn  // For deadlines and probes.
	Stream   netpoll.Stream // For reading and writing: Socket, or a layer on it.
	Peer     netip.Addr
	TLS      bool
	Served   bool // A request has been served.

	// Workers runs the steps of requests that may block.
	Workers *workerpool.Pool
	// Memory is the connection's part of the memory budget.
	Memory membudget.Reservation
	// SlowSince is the Instant from which the proxy has waited for the client outside a
	// request, as in a handshake or an incomplete header. Otherwise it is zero.
	SlowSince atomic.Int64
}

// NewExchange starts an exchange on the connection.
func (c *Conn) NewExchange() *exchange.Exchange {
	ex := exchange.New()
	ex.Connection, ex.Client, ex.TLS = c.Socket, c.Peer, c.TLS
	return ex
}

// Unread returns a stream that reads a copy of prefix, and then from stream.
func Unread(stream netpoll.Stream, prefix []byte) netpoll.Stream {
	if len(prefix) == 0 {
		return stream
	}
	return &prefixedStream{stream, bytes.Clone(prefix)}
}

type prefixedStream struct {
	netpoll.Stream
	prefix []byte
}

var _ netpoll.Layer = (*prefixedStream)(nil)

func (s *prefixedStream) Read(p []byte) (int, error) {
	if len(s.prefix) == 0 {
		return s.Stream.Read(p)
	}
	n := copy(p, s.prefix)
	s.prefix = s.prefix[n:]
	return n, nil
}

func (s *prefixedStream) NetConn() net.Conn { return s.Stream }
