package upstream

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/upstream/transport"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

func TestRequest_IsForwardedUnchanged(t *testing.T) {
	edit := func(c *fakeClient, change func(*exchange.Exchange)) *fakeClient { change(c.ex); return c }
	const host = " HTTP/1.1\r\nHost: shop.test\r\n"
	for name, tc := range map[string]struct {
		client   *fakeClient
		expected string
	}{
		"target":   {newRequest("GET", "/a%2Fb//c/../%2e?a=b%20c&&d=%2f;e"), "GET /a%2Fb//c/../%2e?a=b%20c&&d=%2f;e" + host + "\r\n"},
		"asterisk": {newRequest("OPTIONS", "*"), "OPTIONS *" + host + "\r\n"},
		"headers": {
			newRequest("GET", "/", "x-a", "1", "Cookie", `j={"a":"b\c"}`, "X-A", "", "User-Agent", "a", "User-Agent", "b"),
			"GET /" + host + "x-a: 1\r\nCookie: j={\"a\":\"b\\c\"}\r\nX-A: \r\nUser-Agent: a\r\nUser-Agent: b\r\n\r\n",
		},
		"no added Content-Length": {newRequest("DELETE", "/"), "DELETE /" + host + "\r\n"},
		"explicit zero length": {
			edit(newRequest("DELETE", "/"), func(ex *exchange.Exchange) { ex.EmptyBody = true }),
			"DELETE /" + host + "Content-Length: 0\r\n\r\n",
		},
		"POST without body": {newRequest("POST", "/"), "POST /" + host + "\r\n"},
		"empty POST over HTTP/2": {
			edit(newRequest("POST", "/"), func(ex *exchange.Exchange) { ex.Protocol = exchange.HTTP2 }),
			"POST /" + host + "Content-Length: 0\r\n\r\n",
		},
		"no added Content-Type": {newRequest("POST", "/").withBody("abc"), "POST /" + host + "Content-Length: 3\r\n\r\nabc"},
		"GET with body":         {newGET().withBody("abc"), "GET /" + host + "Content-Length: 3\r\n\r\nabc"},
		"accepts trailers": {
			edit(newGET(), func(ex *exchange.Exchange) { ex.AcceptsTrailers = true }),
			"GET /" + host + "TE: trailers\r\nConnection: TE\r\n\r\n",
		},
		"chunks and trailers": {
			edit(newRequest("PUT", "/"), func(ex *exchange.Exchange) {
				ex.Body, ex.BodyLength = iotest.OneByteReader(strings.NewReader("ab")), httpmsg.UnknownLength
				ex.Trailers.Add([]byte("Sum"), []byte("7"))
			}),
			"PUT /" + host + "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\nSum: 7\r\n\r\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			actual := make([]byte, len(tc.expected))
			u := newRawFixture(t, func(w serverConn) {
				_, _ = io.ReadFull(w.reader, actual)
				assert.Equal(t, tc.expected, string(actual))
				w.writeString(okResponse)
				assert.Empty(t, w.readAll())
			})
			assert.Equal(t, "ok", tc.client.mustFetch(t, u))
		})
	}
}

func TestRequest_UsesServerAuthorityIfHostIsRewrittenOrMissing(t *testing.T) {
	server := startHTTPServer(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Host) })
	address := server.Listener.Addr().String()
	assert.Equal(t, address, newGET().mustFetch(t, newFixture(t, "rewrite_host = true", address)))
	job := newGET()
	job.ex.Host, job.ex.Peer = nil, nil
	assert.Equal(t, address, job.mustFetch(t, newFixture(t, "", address)))
}

func TestServe_FillsExchangeRecord(t *testing.T) {
	server := startHTTPServer(t, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	u := newFixture(t, "", server.URL)
	for _, size := range []int{10, transport.MaxInlineBodySize + 1} {
		c := newRequest("POST", "/").withBody(strings.Repeat("x", size))
		c.mustFetch(t, u)
		assert.Equal(t, "shop", c.ex.Upstream)
		assert.Equal(t, server.Listener.Addr().String(), c.ex.Server)
		assert.IsNonDecreasing(t, []monotime.Instant{c.ex.ArrivedAt, c.ex.ForwardedAt, c.ex.RespondedAt})
	}
}

func TestUpload_IsAbortedByInvalidBody(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, keys string) {
		for name, tc := range map[string]struct {
			length int64
			end    error
		}{
			"sized, truncated":   {10, exchange.BadRequest.Wrap(io.EOF)},
			"sized, short":       {10, nil},
			"chunked, truncated": {httpmsg.UnknownLength, exchange.BadRequest.Wrap(io.EOF)},
			"chunked, malformed": {httpmsg.UnknownLength, errors.New("bad chunk")},
		} {
			started, read := make(chan bool), make(chan error, 1)
			server := startHTTPServer(t, func(_ http.ResponseWriter, r *http.Request) {
				close(started)
				_, err := io.ReadAll(r.Body)
				read <- err
			})
			u, c := newFixture(t, keys, server.URL), newRequest("POST", "/").withStreamedBody(tc.length)
			done := c.sendAsync(u)
			_, _ = io.WriteString(c.upload, "abc")
			<-started
			c.upload.CloseWithError(tc.end)
			requireErrorCode(t, exchange.BadRequest, <-done)
			assert.Error(t, <-read, name)
			assert.Equal(t, exchange.Dropped, <-c.outcomes, name)
			assert.Zero(t, u.Status().Failures, name)
		}
	})
}

func TestUpload_ConvertsPanicToError(t *testing.T) {
	c := newRequest("POST", "/")
	c.ex.Body, c.ex.BodyLength = io.LimitReader(nil, 1), 1
	requireErrorCode(t, exchange.Internal, c.sendTo(newRawFixture(t, func(w serverConn) { w.readAll() })))
}

func TestRequest_IsRejectedIfBodyExceedsContentLength(t *testing.T) {
	address, acceptedCount := startRawServer(t, respondAlways(okResponse))
	c := newRequest("POST", "/").withBody("xGET /admin HTTP/1.1\r\n\r\n")
	c.ex.BodyLength = 1
	requireErrorCode(t, exchange.BadRequest, c.sendTo(newFixture(t, "", address)))
	assert.Zero(t, acceptedCount.Load())
}

func TestUpload_RelaysEarlyRejection(t *testing.T) {
	const rejection = "HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno"
	for name, serve := range map[string]func(serverConn){
		"closes":        func(w serverConn) { w.readHeader(); w.writeString(rejection) },
		"stops reading": func(w serverConn) { w.readHeader(); w.writeString(rejection); <-t.Context().Done() },
	} {
		u := newRawFixture(t, serve)
		for _, c := range []*fakeClient{
			newRequest("POST", "/").withBody(strings.Repeat("x", 16<<20)),
			newRequest("POST", "/").withBody(strings.Repeat("x", transport.MaxInlineBodySize)),
			newRequest("POST", "/").withStreamedBody(10),
		} {
			u.runMaintenance(monotime.Now().Add(time.Hour))
			assert.Equal(t, "no", c.mustFetch(t, u), name)
			assert.Equal(t, 413, c.Header.Status, name)
		}
		assert.Zero(t, u.Status().Servers[0].Idle, "a connection with a partial request is not pooled")
	}
}

func TestUpload_ContinuesAfterEarlySuccess(t *testing.T) {
	const size = 8 << 20
	actual := make(chan int64, 1)
	u := newRawFixture(t, func(w serverConn) {
		w.readHeader()
		w.writeString(okResponse)
		n, _ := io.CopyN(io.Discard, w.reader, size)
		actual <- n
	})
	newRequest("POST", "/").withBody(strings.Repeat("x", size)).mustFetch(t, u)
	assert.EqualValues(t, size, <-actual)
}

func TestUpload_IsFullDuplex(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, keys string) {
		server := startHTTPServer(t, func(w http.ResponseWriter, r *http.Request) {
			control := http.NewResponseController(w)
			assert.NoError(t, control.EnableFullDuplex())
			for message := make([]byte, 4); control.Flush() == nil; {
				if _, err := io.ReadFull(r.Body, message); err != nil {
					break
				}
				_, _ = w.Write(message)
			}
			w.Header().Set(http.TrailerPrefix+"Echo", r.Trailer.Get("Sum"))
		})
		c := newRequest("POST", "/", "Trailer", "Sum").withStreamedBody(httpmsg.UnknownLength)
		done := c.sendAsync(newFixture(t, keys, server.URL))
		c.waitForBody(t, "")
		for _, sent := range []string{"ping", "pingpong"} {
			_, _ = io.WriteString(c.upload, sent[len(sent)-4:])
			c.waitForBody(t, sent)
		}
		c.ex.Trailers.Add([]byte("Sum"), []byte("7"))
		require.NoError(t, c.upload.Close())
		require.NoError(t, <-done)
		assert.Equal(t, "Echo: 7|", formatHeaders(c.Trailers))
	})
}
