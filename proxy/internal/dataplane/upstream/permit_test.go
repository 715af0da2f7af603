package upstream

import (
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/upstream/transport"
)

// severalPollIntervals is long enough for a waiting request to poll more than once.
const severalPollIntervals = 3 * transport.MinPollInterval

// newStreamServer returns the URL of a server that flushes its header, then each
// value sent on chunks, and ends the response when chunks is closed or the request
// is cancelled.
func newStreamServer(t *testing.T, contentType string) (url string, chunks chan string) {
	chunks = make(chan string)
	return startHTTPServer(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", contentType)
		for http.NewResponseController(w).Flush() == nil {
			select {
			case chunk, isOpen := <-chunks:
				if !isOpen {
					return
				}
				_, _ = io.WriteString(w, chunk)
			case <-r.Context().Done():
				return
			}
		}
	}).URL, chunks
}

func TestPermit_IsHeldUntilLastByte(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, keys string) {
		for _, contentType := range []string{"text/event-stream", "text/html"} {
			url, chunks := newStreamServer(t, contentType)
			u, c := newFixture(t, keys, url), newGET()
			u.idleTimeouts = transport.IdleTimeouts{BeforeData: time.Hour, AfterData: time.Hour}
			done := c.sendAsync(u)
			c.waitForBody(t, "")
			chunks <- "a"
			c.waitForBody(t, "a")
			time.Sleep(severalPollIntervals)
			assert.Empty(t, c.outcomes, contentType)
			close(chunks)
			require.NoError(t, <-done)
			assert.Equal(t, exchange.Served, <-c.outcomes, contentType)
			assert.False(t, c.isAbandoned.Load(), contentType)
		}
	})
}

func TestPermit_IsDroppedByIdleStreamThatContinues(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, keys string) {
		for contentType, stallTimeout := range map[string]time.Duration{"Text/Event-Stream; charset=utf-8": shortTimeout, "application/x-ndjson": 0} {
			url, chunks := newStreamServer(t, contentType)
			u, c := newFixture(t, keys, url), newGET()
			u.idleTimeouts.AfterData = shortTimeout
			done := c.sendAsync(u.Forwarder(config.RouteForwarding{ResponseTimeout: time.Hour, StallTimeout: stallTimeout}))
			c.waitForBody(t, "")
			time.Sleep(severalPollIntervals)
			assert.Empty(t, c.outcomes, "the request may still be queued")
			chunks <- "a"
			assert.Equal(t, exchange.Dropped, c.waitForOutcome(t))
			u.Configure(parseSettings(t, "", "127.0.0.1:1"))
			chunks <- "b"
			close(chunks)
			require.NoError(t, <-done)
			assert.Equal(t, "ab", string(c.Body))
		}
	})
}

func TestPermit_DependsOnWhenClientDisconnectsFromStream(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, keys string) {
		for data, expected := range map[string]exchange.Outcome{"": exchange.Aborted, "token": exchange.Dropped} {
			url, chunks := newStreamServer(t, "text/event-stream")
			u, c := newFixture(t, keys, url), newGET()
			done := c.sendAsync(u)
			chunks <- data
			c.waitForBody(t, data)
			c.isDisconnected.Store(true)
			if err := <-done; err != nil { // The server may end the stream cleanly after the half-close.
				requireErrorCode(t, exchange.ClientDisconnected, err)
			}
			assert.Equal(t, expected, <-c.outcomes)
			assert.Equal(t, expected == exchange.Aborted, c.isAbandoned.Load())
			assert.Zero(t, u.Status().Inflight)
			assert.Zero(t, u.Status().Failures)
		}
	})
}

func TestPermit_IsAbortedByHTTP2Reset(t *testing.T) {
	url := startHTTPServer(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }).URL
	for expected, timeout := range map[exchange.ErrorCode]time.Duration{exchange.ClientDisconnected: time.Hour, exchange.ResponseTimeout: shortTimeout} {
		c := newGET()
		c.isDisconnected.Store(expected == exchange.ClientDisconnected)
		requireErrorCode(t, expected, c.sendTo(newFixture(t, "protocol = 'http2'", url).Forwarder(config.RouteForwarding{ResponseTimeout: timeout})))
		assert.True(t, c.isAbandoned.Load())
		assert.Equal(t, exchange.Aborted, <-c.outcomes)
	}
}

func TestPermit_IsAbandonedWhileConnecting(t *testing.T) {
	c := newGET()
	c.isDisconnected.Store(true)
	address, _ := startRawServer(t, func(serverConn) { testkit.WaitUntil(t, "the permit is abandoned", c.isAbandoned.Load) })
	requireErrorCode(t, exchange.BadTLS, c.sendTo(newFixture(t, "connect_timeout = '1m'", "https://"+address)))
	assert.Equal(t, exchange.Aborted, <-c.outcomes)
}

func TestPermit_OutcomeFollowsStatus(t *testing.T) {
	for status, expected := range map[string]exchange.Outcome{
		"200": exchange.Served, "404": exchange.Served, "429": exchange.Failed, "500": exchange.Failed, "503": exchange.Failed,
	} {
		c := newGET()
		c.onWrite = func() { assert.Len(t, c.outcomes, 1, "the permit does not wait for the client") }
		c.mustFetch(t, newRawFixture(t, respondAlways("HTTP/1.1 "+status+" X\r\nContent-Length: 1\r\n\r\nx")))
		assert.Equal(t, expected, <-c.outcomes, status)
		assert.Empty(t, c.outcomes)
	}
}

func TestPermit_IsHeldThroughSlowUploadThenDropped(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, keys string) {
		const timeout = 2 * time.Second
		server := startHTTPServer(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			_, _ = w.Write(body)
		})
		c := newRequest("POST", "/").withStreamedBody(2)
		done := c.sendAsync(newFixture(t, keys, server.URL).Forwarder(config.RouteForwarding{ResponseTimeout: timeout}))
		time.Sleep(timeout + shortTimeout)
		assert.Empty(t, c.outcomes, "the upload occupies a worker")
		_, _ = io.WriteString(c.upload, "ab")
		require.NoError(t, c.upload.Close())
		require.NoError(t, <-done)
		assert.Equal(t, "ab", string(c.Body))
		assert.Equal(t, exchange.Dropped, <-c.outcomes)
	})
}

func TestPermit_IsDroppedBySlowReader(t *testing.T) {
	c, resume := newGET(), make(chan bool)
	c.onWrite = func() { <-resume }
	done := c.sendAsync(newRawFixture(t, func(w serverConn) {
		w.readHeader()
		w.writeString(chunkedHeaderOK + "1\r\na\r\n")
		<-resume
		w.writeString("0\r\n\r\n")
	}))
	assert.Equal(t, exchange.Dropped, <-c.outcomes)
	close(resume)
	require.NoError(t, <-done)
	assert.Empty(t, c.outcomes)
}

func TestPermit_IsHeldAfterDisconnectUntilServiceFinishes(t *testing.T) {
	for response, expected := range map[string]exchange.Outcome{
		okResponse: exchange.Served, "": exchange.Aborted, "HTTP/1.1 500 Cancelled\r\nContent-Length: 0\r\n\r\n": exchange.Aborted,
	} {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			c := newGET()
			u := newRawFixture(t, func(w serverConn) {
				w.readHeader()
				c.isDisconnected.Store(true)
				assert.Empty(t, w.readAll(), "the half-close")
				assert.True(t, c.isAbandoned.Load())
				time.Sleep(2 * transport.MinPollInterval)
				assert.Empty(t, c.outcomes)
				w.writeString(response)
			})
			if err := c.sendTo(u); response == "" {
				requireErrorCode(t, exchange.ClientDisconnected, err)
			}
			assert.Equal(t, expected, <-c.outcomes)
			status := u.Status()
			assert.Equal(t, []uint64{1, 0, 0}, []uint64{status.Requests, status.Failures, uint64(status.Servers[0].Idle)})
		})
	}
}
