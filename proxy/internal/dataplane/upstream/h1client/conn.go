package h1client

import (
	"crypto/tls"
	"errors"
	"net"
	"os"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/upstream/transport"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
	"github.com/tidegate/tidegate/proxy/internal/platform/netpoll"
)

// A Conn is an HTTP/1.1 connection to a server. It holds no buffer.
type Conn struct {
	client *Client
	stream net.Conn // The socket, or TLS over it.
	socket readSuppressingConn
	tls    *tls.Conn

	idleSince        monotime.Instant // Zero until it has carried a response.
	mayHaveStrayBody bool             // Its last response allowed no body, which a faulty server may send anyway.
	isPrivate        bool             // It has carried connection-level credentials.
	probeBuffer      [1]byte          // A local variable would escape to the heap.
}

// A readSuppressingConn is a socket whose reads can be made to time out, so that a TLS read returns only buffered data.
type readSuppressingConn struct {
	*netpoll.Conn
	isSuppressed bool
}

func (c *readSuppressingConn) Read(p []byte) (int, error) {
	if c.isSuppressed {
		return 0, os.ErrDeadlineExceeded // crypto/tls treats it as temporary.
	}
	return c.Conn.Read(p)
}

// RoundTrip implements transport.Transport for one attempt on this idle connection, and takes ownership of it.
func (c *Conn) RoundTrip(r *transport.Request) error { return newRoundTrip(c.client, c, r).run() }

// IdleSince returns when the connection's last response arrived.
func (c *Conn) IdleSince() monotime.Instant { return c.idleSince }

// IsIdle reports whether the connection is open with nothing to read. It costs a system call.
func (c *Conn) IsIdle() bool { return c.socket.IsIdle() && c.isTLSBufferEmpty() }

// isReusable is IsIdle, except that a repeatable request relies on the poller's cached state, and is retried if that was stale.
func (c *Conn) isReusable(isRepeatable bool) bool {
	if isRepeatable && !c.mayHaveStrayBody {
		return c.socket.IsIdleCached() && c.isTLSBufferEmpty()
	}
	return c.IsIdle()
}

func (c *Conn) isTLSBufferEmpty() bool {
	if c.tls == nil {
		return true
	}
	c.socket.isSuppressed = true
	n, err := c.tls.Read(c.probeBuffer[:])
	c.socket.isSuppressed = false
	return n == 0 && errors.Is(err, os.ErrDeadlineExceeded)
}

// Close closes the socket. It sends no TLS alert, which could block.
func (c *Conn) Close() { _ = c.socket.Close() }

// A halfCloser is a stream that can shut down its sending side, as sockets and TLS connections can.
type halfCloser interface{ CloseWrite() error }

// closeWrite half-closes stream, or returns errors.ErrUnsupported.
func closeWrite(stream net.Conn) error {
	if closer, ok := stream.(halfCloser); ok {
		return closer.CloseWrite()
	}
	return errors.ErrUnsupported
}
