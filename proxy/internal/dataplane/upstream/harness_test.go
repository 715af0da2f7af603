package upstream

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/upstream/transport"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
	"github.com/tidegate/tidegate/proxy/internal/platform/http1"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/tidegate/tidegate/proxy/internal/platform/netpoll.(*poller).run"))
}

const okResponse = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

// A fixture is an upstream with the events that it has recorded.
type fixture struct {
	*Upstream
	journal *event.Journal
}

func parseSettings(t testing.TB, keys string, servers ...string) Settings {
	t.Helper()
	cfg, err := config.Parse("proxy.toml", "[upstream.shop]\nservers = ['"+strings.Join(servers, "','")+"']\n"+keys)
	require.NoError(t, err)
	return Settings{Upstream: *cfg.Upstreams["shop"]}
}

// newFixture returns an upstream whose maintenance is not running.
func newFixture(t testing.TB, keys string, servers ...string) fixture {
	t.Helper()
	journal := event.NewJournal("test")
	u := New("shop", journal, net.DefaultResolver)
	u.Configure(parseSettings(t, keys, servers...))
	t.Cleanup(func() { assert.NoError(t, u.Close()) })
	return fixture{u, journal}
}

func (f fixture) startMaintenance(t testing.TB) {
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { f.Maintain(ctx) })
	t.Cleanup(func() { stop(); running.Wait() })
}

func (f fixture) getEventKinds() (kinds []string) {
	for _, e := range f.journal.Events() {
		kinds = append(kinds, string(e.Kind))
	}
	return kinds
}

// A serverConn is a server's end of a connection, for tests that need exact bytes.
type serverConn struct {
	*net.TCPConn
	reader *bufio.Reader
}

// readHeader reads a request's header, and returns "" if the connection has ended.
func (w serverConn) readHeader() (header string) {
	for !strings.HasSuffix(header, "\r\n\r\n") {
		line, err := w.reader.ReadString('\n')
		if err != nil {
			return ""
		}
		header += line
	}
	return header
}

func (w serverConn) writeString(text string) { _, _ = io.WriteString(w, text) }

// readAll reads until the proxy closes or half-closes.
func (w serverConn) readAll() string {
	rest, _ := io.ReadAll(w.reader)
	return string(rest)
}

// startRawServer runs serve for each connection, and counts the connections.
func startRawServer(t testing.TB, serve func(serverConn)) (address string, acceptedCount *atomic.Int64) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	acceptedCount = new(atomic.Int64)
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			c, err := listener.Accept()
			if err != nil {
				return
			}
			acceptedCount.Add(1)
			context.AfterFunc(t.Context(), func() { c.Close() })
			serving.Go(func() {
				defer c.Close()
				serve(serverConn{c.(*net.TCPConn), bufio.NewReader(c)})
			})
		}
	})
	t.Cleanup(func() { listener.Close(); serving.Wait() })
	return listener.Addr().String(), acceptedCount
}

// respondAlways returns a handler that sends response for every request, which must have no body.
func respondAlways(response string) func(serverConn) {
	return func(w serverConn) {
		for w.readHeader() != "" {
			w.writeString(response)
		}
	}
}

func newRawFixture(t testing.TB, serve func(serverConn)) fixture {
	address, _ := startRawServer(t, serve)
	return newFixture(t, "", address)
}

// startHTTPServer serves HTTP/1.1 and HTTP/2 without TLS.
func startHTTPServer(t testing.TB, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return server
}

// A fakeClient replaces the listener: it is the exchange's response writer, its peer and its permit.
type fakeClient struct {
	exchange.Capture
	ex              *exchange.Exchange
	interimStatuses []int
	isEnded         bool
	upload          *io.PipeWriter
	isDisconnected  atomic.Bool
	flushedBody     atomic.Pointer[string] // The body so far; nil before the first flush.
	onWrite         func()
	outcomes        chan exchange.Outcome
	isAbandoned     atomic.Bool // Of the permit.
	writeError      error
}

// newRequest returns a client for one request. headers has alternating names and values.
func newRequest(method, target string, headers ...string) *fakeClient {
	c := &fakeClient{ex: exchange.New(), outcomes: make(chan exchange.Outcome, 2)}
	c.Limit = 1 << 30
	c.ex.Method, c.ex.Target, c.ex.Host, c.ex.Peer = []byte(method), []byte(target), []byte("shop.test"), c
	for i := 0; i < len(headers); i += 2 {
		c.ex.Headers.Add([]byte(headers[i]), []byte(headers[i+1]))
	}
	c.ex.SetPermit(c)
	return c
}

func newGET() *fakeClient { return newRequest("GET", "/") }

func (c *fakeClient) withBody(body string) *fakeClient {
	c.ex.Body, c.ex.BodyLength = strings.NewReader(body), int64(len(body))
	return c
}

// withStreamedBody gives the request a body that the test writes to c.upload.
func (c *fakeClient) withStreamedBody(length int64) *fakeClient {
	c.ex.Body, c.upload = io.Pipe()
	c.ex.BodyLength = length
	return c
}

func (c *fakeClient) sendTo(h exchange.Handler) error { return h.Serve(c.ex, c) }

// sendAsync serves the exchange in the background.
func (c *fakeClient) sendAsync(h exchange.Handler) <-chan error {
	done := make(chan error, 1)
	go func() { done <- c.sendTo(h) }()
	return done
}

// mustFetch returns the body of a complete response.
func (c *fakeClient) mustFetch(t testing.TB, h exchange.Handler) string {
	t.Helper()
	require.NoError(t, c.sendTo(h))
	require.True(t, c.isEnded)
	return string(c.Body)
}

func (c *fakeClient) waitForBody(t testing.TB, body string) {
	t.Helper()
	testkit.WaitUntil(t, "the client has "+body, func() bool {
		flushed := c.flushedBody.Load()
		return flushed != nil && *flushed == body
	})
}

func (c *fakeClient) WriteInformational(header *httpmsg.ResponseHeader) error {
	c.interimStatuses = append(c.interimStatuses, header.Status)
	return nil
}

func (c *fakeClient) Write(p []byte) (int, error) {
	if c.onWrite != nil {
		c.onWrite()
	}
	if c.writeError != nil {
		return 0, c.writeError
	}
	return c.Capture.Write(p)
}

func (c *fakeClient) Flush() error {
	c.flushedBody.Store(new(string(c.Body[:min(len(c.Body), 1<<10)])))
	return nil
}

func (c *fakeClient) End(trailers httpmsg.Headers) error {
	c.isEnded = true
	return c.Capture.End(trailers)
}

func (c *fakeClient) IsDisconnected() bool { return c.isDisconnected.Load() }
func (*fakeClient) LocalAddr() net.Addr    { return nil }

func (c *fakeClient) WatchDisconnect(func()) func() { panic("the forwarder only polls its peer") }

func (c *fakeClient) InterruptBody() {
	if c.upload != nil {
		c.upload.CloseWithError(io.ErrClosedPipe)
	}
}

func (c *fakeClient) RecordProgress() {}

func (c *fakeClient) Abandon() { c.isAbandoned.Store(true) }

func (c *fakeClient) Release(outcome exchange.Outcome) {
	c.outcomes <- outcome
}

func formatHeaders(headers httpmsg.Headers) string {
	return string(bytes.ReplaceAll(http1.AppendHeaders(nil, headers), []byte("\r\n"), []byte("|")))
}

func requireErrorCode(t testing.TB, expected exchange.ErrorCode, err error) {
	t.Helper()
	require.Error(t, err)
	require.Equal(t, expected.String(), transport.GetErrorCode(err).String(), err.Error())
}

func forEachProtocol(t *testing.T, test func(t *testing.T, keys string)) {
	for _, protocol := range []string{"http1", "http2"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			test(t, "protocol = '"+protocol+"'\n")
		})
	}
}

func (c *fakeClient) waitForOutcome(t testing.TB) exchange.Outcome {
	t.Helper()
	testkit.WaitUntil(t, "the permit is released", func() bool { return len(c.outcomes) > 0 })
	return <-c.outcomes
}
