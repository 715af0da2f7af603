package netpoll

import "sync"

// A hangUpCallback is the function that WatchDisconnect has registered, if any.
type hangUpCallback struct {
	mu       sync.Mutex // Held while callback runs, so that UnwatchDisconnect waits for it.
	callback func()
}

// WatchDisconnect has onDisconnect called once, on another goroutine, if the peer closes,
// half-closes or resets the connection, or Close is called, before UnwatchDisconnect. The
// poller makes the call, so it must not block. WatchDisconnect starts no goroutine,
// allocates nothing and may overlap a read. A connection has at most one callback.
func (c *Conn) WatchDisconnect(onDisconnect func()) {
	c.registerOnce.Do(c.registerOrFail)
	c.onHangUp.mu.Lock()
	c.onHangUp.callback = onDisconnect
	c.onHangUp.mu.Unlock()
	if c.hasMissedHangUp() {
		go c.reportHangUp()
	}
}

// UnwatchDisconnect removes the callback. When it returns, the callback is not running.
func (c *Conn) UnwatchDisconnect() {
	c.onHangUp.mu.Lock()
	c.onHangUp.callback = nil
	c.onHangUp.mu.Unlock()
}

// reportHangUp runs and removes the callback, if there is one.
func (c *Conn) reportHangUp() {
	c.onHangUp.mu.Lock()
	defer c.onHangUp.mu.Unlock()
	if callback := c.onHangUp.callback; callback != nil {
		c.onHangUp.callback = nil
		callback()
	}
}
