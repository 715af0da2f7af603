package netpoll

import "golang.org/x/sys/unix"

// IsIdleCached is IsIdle according to the poller's events, which may be some milliseconds
// late. It usually costs no system call.
func (c *Conn) IsIdleCached() bool {
	c.registerOnce.Do(c.registerOrFail)
	if wasReady := c.readState.consumeReady(); !wasReady || c.IsIdle() {
		return true
	}
	c.readState.markReady()
	return false
}

// IsIdle reports whether the connection is open with nothing to read. It costs one system call.
func (c *Conn) IsIdle() bool { return !c.isClosedOr(isReadable) }

func isReadable(fd int) bool { return hasPollEvent(fd, unix.POLLIN) }

// IsDisconnected reports whether the peer has closed, half-closed or reset the connection.
// It costs one system call, and may overlap a read.
func (c *Conn) IsDisconnected() bool { return c.isClosedOr(isHungUp) }

func (c *Conn) isClosedOr(probe func(fd int) bool) (found bool) {
	err := c.withDescriptor(func(fd int) error {
		found = probe(fd)
		return nil
	})
	return found || err != nil
}
