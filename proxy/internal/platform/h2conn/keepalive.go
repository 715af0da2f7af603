package h2conn

import (
	"time"

	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// keepAliveState is reset by each read from the socket, which therefore needs no clock.
type keepAliveState struct {
	silentSince monotime.Instant // The first CheckLiveness after the last read.
	pingSentAt  monotime.Instant
	probeSentAt monotime.Instant // See probeIfSilent.
}

// CheckLiveness sends a PING once the peer has been silent for interval, and closes the
// connection if it stays silent for timeout more. It shuts the connection down if a probe has
// had no response for timeout. The caller must call it periodically.
func (c *Conn) CheckLiveness(now monotime.Instant, interval, timeout time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	state := &c.keepAlive
	if state.probeSentAt != 0 && now.Sub(state.probeSentAt) >= timeout {
		c.startShutdown() // The server may only be busy, so its streams keep their own timeouts.
	}
	switch {
	case c.state == stateClosing:
	case state.silentSince == 0:
		state.silentSince = now
	case state.pingSentAt == 0 && now.Sub(state.silentSince) >= interval:
		state.pingSentAt = now
		_ = c.framer.WritePing(false, [8]byte{})
		c.flush(flushInBackground)
	case state.pingSentAt != 0 && now.Sub(state.pingSentAt) >= timeout:
		c.fail(errPingTimeout)
		c.scheduleClose()
	}
}

// probeIfSilent sends a PING when a client cancels s and has read nothing since it opened s.
// Without it, a connection whose packets are dropped would take every new request until the
// next periodic PING. It sends one at most between two responses, since gRPC servers disconnect
// a client that sends more. The caller holds mu.
func (c *Conn) probeIfSilent(s *Stream) {
	if !c.isServer() && !c.hasProbed && s.initialReadCount == c.readCount {
		c.hasProbed = true
		c.keepAlive.probeSentAt = monotime.Now()
		_ = c.framer.WritePing(false, [8]byte{})
	}
}
