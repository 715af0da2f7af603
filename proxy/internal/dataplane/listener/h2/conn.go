// Package h2 is the HTTP/2 server. It turns the streams of package h2conn into exchanges.
//
// A request is routed and admitted on its connection's read goroutine, which also writes
// refusals. It gets a pooled worker only for steps that may block, and holds none while it
// waits for a permit.
package h2

import (
	"context"
	"sync"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/listener/clientconn"
	"github.com/tidegate/tidegate/proxy/internal/platform/h2conn"
	"github.com/tidegate/tidegate/proxy/internal/platform/membudget"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// A Conn is a client's HTTP/2 connection.
type Conn struct {
	client      *clientconn.Conn
	conn        *h2conn.Conn
	reportPanic func(cause any)
	memory      membudget.Reservation // Empty; the template for reservations in the connections' account.
	// deferred are the requests with a body whose workers start when the frames read so far have
	// been processed. Only the read goroutine uses it.
	deferred []*stream

	mu        sync.Mutex
	idleTimer *time.Timer // Nil unless Serve is running.
}

// NewConn returns a connection that is not being served yet. client.Stream
// starts with the client's preface. reportPanic is called on the goroutine of a request that panics.
func NewConn(client *clientconn.Conn, reportPanic func(cause any)) *Conn {
	settings := client.Listener.Settings()
	c := &Conn{client: client, memory: client.Memory.NewSibling(), reportPanic: reportPanic}
	options := h2conn.Options{HeaderTimeout: settings.HeaderTimeout, WriteTimeout: settings.StallTimeout, Memory: c.memory}
	c.conn = h2conn.NewServer(client.Stream, options, c)
	return c
}

// Serve returns when the connection has closed and its requests have finished.
func (c *Conn) Serve() {
	defer context.AfterFunc(c.client.Listener.Draining(), c.GoAway)()
	c.mu.Lock()
	c.idleTimer = time.AfterFunc(c.client.Listener.Settings().IdleTimeout, c.RefreshIdleTimeout)
	c.mu.Unlock()
	defer c.stopIdleTimer()
	_ = c.conn.Run() // A client that violated the protocol has the reason in a GOAWAY.
}

func (c *Conn) stopIdleTimer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idleTimer.Stop()
	c.idleTimer = nil
}

// GoAway sends GOAWAY, and has the connection closed once its streams have ended.
func (c *Conn) GoAway() { c.conn.Shutdown() }

// GetIdleSince returns when the last request finished, or zero while there is one.
func (c *Conn) GetIdleSince() monotime.Instant { return c.conn.GetIdleSince() }

// RefreshIdleTimeout sends GOAWAY if the connection has been idle for the listener's current
// idle_timeout, and otherwise schedules the next check.
func (c *Conn) RefreshIdleTimeout() {
	c.mu.Lock()
	defer c.mu.Unlock()
	remaining := c.client.Listener.Settings().IdleTimeout
	if since := c.GetIdleSince(); since != 0 {
		remaining -= monotime.Now().Sub(since)
	}
	if remaining <= 0 {
		c.GoAway()
	} else if c.idleTimer != nil {
		c.idleTimer.Reset(remaining)
	}
}

// HandleRequest implements h2conn.Handler.
func (c *Conn) HandleRequest(header *h2conn.Header) {
	s := acquireStream(c)
	defer s.recoverPanic()
	s.ex.Error = s.parseHeader(header)
	s.request = c.client.Listener.NewRequest(s.ex, s)
	if c.client.Listener.IsShuttingDown() {
		c.GoAway()
	}
	s.step = s.request.Advance()
	if s.step == clientconn.StepComplete {
		s.reply()
		return
	}
	if s.ex.Memory.Size() > 0 { // The route has an account.
		memory := s.ex.Memory.NewSibling()
		memory.Ceiling += unreadBodyHeadroom
		s.wire.SetMemory(memory)
	}
	switch {
	case s.step == clientconn.StepWait:
		if isSuspended := s.request.Suspend(s); !isSuspended {
			s.Wake()
		}
	case header.EndsStream:
		s.submit()
	default:
		c.deferred = append(c.deferred, s)
	}
}

// HandleBatchEnd implements h2conn.Handler.
func (c *Conn) HandleBatchEnd() {
	for _, s := range c.deferred {
		s.submit()
	}
	clear(c.deferred)
	c.deferred = c.deferred[:0]
}
