package upstream

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

// newStuckFixture returns an upstream whose server sends prefix, ignores the
// half-close, and then sends the value received from rest and closes.
func newStuckFixture(t *testing.T, prefix string) (u fixture, rest chan string) {
	rest = make(chan string)
	return newRawFixture(t, func(w serverConn) {
		w.readHeader()
		w.writeString(prefix)
		w.readAll()
		select {
		case text := <-rest:
			w.writeString(text)
		case <-t.Context().Done():
		}
	}), rest
}

func TestDrain_HoldsPermitUntilServiceFinishes(t *testing.T) {
	const sizedPrefix, chunkedPrefix = statusLineOK + "Content-Length: 2\r\n\r\na", chunkedHeaderOK + "1\r\na\r\n"
	for name, tc := range map[string]struct {
		prefix, rest string
		expected     exchange.Outcome
	}{
		"late response":       {"", okResponse, exchange.Served},
		"late error":          {"", "HTTP/1.1 500 Cancelled\r\nContent-Length: 0\r\n\r\n", exchange.Aborted},
		"close":               {"", "", exchange.Aborted},
		"rest of sized body":  {sizedPrefix, "b", exchange.Served},
		"rest of chunks":      {chunkedPrefix, "1\r\nb\r\n0\r\n\r\n", exchange.Served},
		"truncated chunks":    {chunkedPrefix, "1\r\nb\r\n", exchange.Aborted},
		"past maxDiscardSize": {"", chunkedHeaderOK + "200000\r\n" + strings.Repeat("x", 0x200000) + "\r\n0\r\n\r\n", exchange.Aborted},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u, rest := newStuckFixture(t, tc.prefix)
			c := newGET()
			requireErrorCode(t, exchange.ResponseTimeout, c.sendTo(u.Forwarder(config.RouteForwarding{ResponseTimeout: time.Second, StallTimeout: shortTimeout})))
			c.ex.Finish()
			assert.True(t, c.isAbandoned.Load())
			time.Sleep(severalPollIntervals)
			assert.Empty(t, c.outcomes)
			assert.EqualValues(t, 1, u.Status().Inflight)
			rest <- tc.rest
			assert.Equal(t, tc.expected, c.waitForOutcome(t))
			testkit.WaitUntil(t, "the drain ends", func() bool { return u.Status().Inflight == 0 })
			assert.Zero(t, u.Status().Servers[0].Idle)
			assert.EqualValues(t, 1, u.Status().Failures)
		})
	}
}

func TestDrain_FollowsFailedWriteOfEarlyFlush(t *testing.T) {
	u, rest := newStuckFixture(t, chunkedHeaderOK+"6\r\n<html>\r\n")
	c := newGET()
	c.writeError = exchange.ClientDisconnected.Wrap(io.ErrClosedPipe)
	requireErrorCode(t, exchange.ClientDisconnected, c.sendTo(u))
	assert.True(t, c.isAbandoned.Load())
	assert.Empty(t, c.outcomes)
	rest <- "0\r\n\r\n"
	assert.Equal(t, exchange.Served, c.waitForOutcome(t))
}

func TestDrain_EndsAfterSeveralTimeouts(t *testing.T) {
	t.Parallel()
	const timeout = 200 * time.Millisecond
	u, _ := newStuckFixture(t, "")
	c, start := newGET(), time.Now()
	c.isDisconnected.Store(true)
	require.ErrorContains(t, c.sendTo(u.Forwarder(config.RouteForwarding{ResponseTimeout: timeout})), "within response_timeout (200ms)")
	assert.Equal(t, exchange.Aborted, c.waitForOutcome(t))
	assert.GreaterOrEqual(t, time.Since(start), (1+drainTimeoutFactor)*timeout)
}

func TestDrain_IsBoundedInCountAndEndsOnClose(t *testing.T) {
	u, _ := newStuckFixture(t, statusLineOK+"Content-Length: 1\r\n\r\n")
	forwarder := u.Forwarder(config.RouteForwarding{ResponseTimeout: time.Hour, StallTimeout: shortTimeout})
	u.drainCount = maxDrains - 1
	last, excess := newGET(), newGET()
	requireErrorCode(t, exchange.ResponseTimeout, last.sendTo(forwarder))
	requireErrorCode(t, exchange.ResponseTimeout, excess.sendTo(forwarder))
	assert.Equal(t, exchange.Aborted, <-excess.outcomes)
	assert.Empty(t, last.outcomes)
	require.NoError(t, u.Close())
	require.Len(t, last.outcomes, 1)
	assert.Equal(t, exchange.Aborted, <-last.outcomes)
}

func TestDrain_SurvivesPanic(t *testing.T) {
	u, rest := newStuckFixture(t, chunkedHeaderOK)
	settings := *u.settings.Load()
	settings.Tap = func(_ string, headers *httpmsg.Headers) {
		if _, isTrailer := headers.Get("Late"); isTrailer {
			panic("test")
		}
	}
	u.Configure(settings)
	c := newGET()
	requireErrorCode(t, exchange.ResponseTimeout, c.sendTo(u.Forwarder(config.RouteForwarding{ResponseTimeout: time.Hour, StallTimeout: shortTimeout})))
	rest <- "0\r\nLate: 1\r\n\r\n"
	assert.Equal(t, exchange.Aborted, c.waitForOutcome(t))
	require.NoError(t, u.Close())
	assert.Zero(t, u.Status().Inflight)
	assert.Zero(t, u.drainCount)
}
