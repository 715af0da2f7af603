package listener

import (
	"cmp"
	"errors"
	"os"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/listener/clientconn"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/listener/h1"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/listener/h2"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
	"github.com/tidegate/tidegate/proxy/internal/platform/netpoll"
	"github.com/tidegate/tidegate/proxy/internal/platform/readbuf"
	"github.com/tidegate/tidegate/proxy/internal/platform/workerpool"
)

const (
	// drainGracePeriod is how long a drain leaves a connection open after its last response,
	// since a busy client's next request may be in transit.
	drainGracePeriod = 500 * time.Millisecond
	// A lingering close ends after maxLingerTime, or when the client sends nothing for lingerIdleTimeout.
	maxLingerTime     = 30 * time.Second
	lingerIdleTimeout = 2 * time.Second
)

// A conn is a client's connection from accept to close. Under HTTP/1 it occupies a worker
// only while it has work: not while it is idle, waits for a permit, or lingers.
type conn struct {
	clientconn.Conn
	listener *Listener
	task     workerpool.Task
	http1    h1.Conn
	http2    atomic.Pointer[h2.Conn] // Nil unless the client uses HTTP/2.

	isEstablished  bool             // The PROXY header and the TLS handshake are done.
	lingerDeadline monotime.Instant // Zero unless the connection is lingering.
	idleSince      atomic.Int64     // An Instant. Drain and reclaimOldest read it too.
}

// Wake implements netpoll.IdleHandler and exchange.Waker. It has a worker call Run.
func (c *conn) Wake() { c.Workers.Submit(&c.task) }

// Expire implements netpoll.IdleHandler.
func (c *conn) Expire() { c.close() }

// Run implements workerpool.Runner. It serves the connection until that has to wait.
func (c *conn) Run() {
	defer c.closeAfterPanic()
	if c.lingerDeadline != 0 {
		c.discardInput()
		return
	}
	if !c.isEstablished && c.establish() != nil {
		c.close()
		return
	}
	switch state, servedAt := c.http1.Serve(&c.Conn, c); state {
	case h1.StateSuspended:
	case h1.StateIdle:
		c.waitForRequest(servedAt)
	case h1.StateLingering:
		c.startLingering()
	case h1.StateHTTP2: // HTTP/2 is detected by its preface, not by ALPN.
		go c.serveHTTP2()
	case h1.StateClosing:
		c.close()
	}
}

func (c *conn) serveHTTP2() {
	defer c.closeAfterPanic()
	if c.Memory.TryGrow(http2Memory) {
		http2 := h2.NewConn(&c.Conn, c.listener.reportPanic)
		c.http2.Store(http2)
		http2.Serve()
	} else {
		c.listener.countFailure(failureReclaimed)
	}
	c.close()
}

// refreshIdleTimeout applies a changed idle_timeout to an HTTP/2 connection.
func (c *conn) refreshIdleTimeout() {
	if http2 := c.http2.Load(); http2 != nil {
		http2.RefreshIdleTimeout()
	}
}

// waitForRequest parks an idle connection. servedAt is zero unless a response has ended
// since the last call.
func (c *conn) waitForRequest(servedAt monotime.Instant) {
	idleSince := cmp.Or(servedAt, monotime.Instant(c.idleSince.Load()))
	if idleSince == 0 {
		idleSince = monotime.Now()
	}
	settings := c.Listener.Settings()
	timeout := settings.IdleTimeout
	if !c.Served {
		timeout = settings.HeaderTimeout
	}
	c.park(idleSince, idleSince.Add(timeout))
}

// park waits without a goroutine, until the poller calls Wake or the deadline causes Expire.
func (c *conn) park(idleSince, deadline monotime.Instant) {
	c.idleSince.Store(int64(idleSince))
	c.Socket.Park(deadline, c)
	if c.listener.isDraining.Load() {
		c.scheduleIdleClose()
	}
}

// scheduleIdleClose has a parked connection closed after drainGracePeriod. It does nothing
// to a connection that is in use.
func (c *conn) scheduleIdleClose() {
	c.Socket.ShortenIdleDeadline(monotime.Instant(c.idleSince.Load()).Add(drainGracePeriod), c)
}

// startLingering half-closes the connection and discards what the client still sends.
// Closing a socket with unread input would reset it, and the client would lose the response.
// Lingering holds no goroutine or buffer, so it also works when the memory budget is exhausted.
func (c *conn) startLingering() {
	if c.Stream.CloseWrite() != nil {
		c.close()
		return
	}
	now := monotime.Now()
	c.lingerDeadline = now.Add(maxLingerTime)
	c.SlowSince.Store(int64(now))
	c.discardInput()
}

// discardInput reads what has arrived on a lingering connection, and then parks or closes it.
func (c *conn) discardInput() {
	var buffer readbuf.Buffer
	defer buffer.Release()
	c.Socket.SetReadInstant(netpoll.ExpiredDeadline)
	for now := monotime.Now(); now < c.lingerDeadline; now = monotime.Now() {
		_, err := c.Socket.Read(buffer.Reserve())
		if errors.Is(err, os.ErrDeadlineExceeded) {
			c.park(now, min(c.lingerDeadline, now.Add(lingerIdleTimeout)))
			return
		}
		if err != nil {
			break
		}
	}
	c.close()
}

func (c *conn) close() {
	_ = c.Stream.Close() // The client cannot be told of an error.
	c.Memory.Release()
	c.listener.untrackConn(c)
}

// closeAfterPanic is a deferred call that limits the effect of a panic to this connection.
func (c *conn) closeAfterPanic() {
	if cause := recover(); cause != nil {
		c.listener.reportPanic(cause)
		c.close()
	}
}

func (l *Listener) reportPanic(cause any) {
	l.countFailure(failurePanic)
	l.log.Error("serving a client panicked; please report this", "panic", cause, "stack", string(debug.Stack()))
}
