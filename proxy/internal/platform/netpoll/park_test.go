package netpoll

import (
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// A recordingHandler is an IdleHandler that records which method was called.
type recordingHandler chan string

func (b recordingHandler) Wake()   { b <- "woken" }
func (b recordingHandler) Expire() { b <- "expired" }

func TestPark_CallsHandlerOnce(t *testing.T) {
	later := monotime.Now().Add(time.Hour)
	for name, c := range map[string]struct {
		event    func(conn *Conn, peer net.Conn)
		expected string
	}{
		"peer closes": {func(_ *Conn, peer net.Conn) { _ = peer.Close() }, "woken"},
		"local close": {func(c *Conn, _ net.Conn) { _ = c.Close() }, "expired"},
		"deadline passes": {func(c *Conn, _ net.Conn) {
			c.ShortenIdleDeadline(monotime.Now().Add(time.Millisecond), c.readState.idleHandler)
		}, "expired"},
	} {
		t.Run(name, func(t *testing.T) {
			conn, peer := newConnPair(t)
			require.True(t, conn.IsIdleCached())
			calls := make(recordingHandler, 2)
			conn.Park(later, calls)
			c.event(conn, peer)
			assert.Equal(t, c.expected, <-calls)
			_ = conn.Close()
			assert.Empty(t, calls)
		})
	}
}

func TestPark_WakesMoreHandlersThanOnePollAllows(t *testing.T) {
	const connCount = 300
	calls := make(recordingHandler, connCount)
	var writers []func()
	for range connCount {
		c, peer := newConnPair(t)
		require.True(t, c.IsIdleCached())
		c.Park(monotime.Now().Add(time.Hour), calls)
		writers = append(writers, func() { writeString(t, peer, "x") })
	}
	for _, f := range writers {
		f()
	}
	for range connCount {
		require.Equal(t, "woken", <-calls)
	}
}

func TestShortenIdleDeadline_IgnoresConnectionInUse(t *testing.T) {
	c, peer := newConnPair(t)
	c.ShortenIdleDeadline(ExpiredDeadline, make(recordingHandler))
	go runEcho(peer)
	assert.NoError(t, roundTrip(c, make([]byte, 1)))
}
