package netpoll

import (
	"cmp"

	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// An IdleHandler waits for a connection to become readable, without a goroutine.
type IdleHandler interface {
	// Wake is called when there may be something to read. It must not block.
	Wake()
	// Expire is called, on a new goroutine, when the deadline passes or the connection
	// has been closed.
	Expire()
}

// Park sets the read deadline (zero for none), and has one of handler's methods called
// once, possibly before it returns. Until then nothing else may read the connection.
func (c *Conn) Park(deadline monotime.Instant, handler IdleHandler) {
	c.registerOnce.Do(c.registerOrFail)
	s := &c.readState
	s.mu.Lock()
	isReady := s.isReady
	s.deadline = cmp.Or(deadline, noDeadline)
	if !isReady {
		s.idleHandler = handler
		s.endWaitIfDue()
	}
	s.mu.Unlock()
	if isReady {
		handler.Wake()
	}
}

// ShortenIdleDeadline moves the deadline earlier if handler is parked on the connection.
// It does nothing if the connection is in use, or another handler is parked on it.
func (c *Conn) ShortenIdleDeadline(deadline monotime.Instant, handler IdleHandler) {
	s := &c.readState
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.idleHandler == handler {
		s.deadline = min(s.deadline, deadline)
		s.endWaitIfDue()
	}
}

// IsParked reports whether handler is waiting for the connection.
func (c *Conn) IsParked(handler IdleHandler) bool {
	c.readState.mu.Lock()
	defer c.readState.mu.Unlock()
	return c.readState.idleHandler == handler
}
