package upstream

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
	"github.com/tidegate/tidegate/proxy/internal/platform/netpoll"
)

// An upgrader is a client with a real connection to hand over.
type upgrader struct {
	*fakeClient
	proxyEnd  *netpoll.Conn
	clientEnd *net.TCPConn
	protocol  string
	wrap      func(*netpoll.Conn) net.Conn // Optional; applied to the proxy's end.
}

func newUpgrader(t *testing.T, protocol string) *upgrader {
	listener, err := netpoll.Listen("127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	clientEnd, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	proxyEnd, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { proxyEnd.Close(); clientEnd.Close() })
	c := &upgrader{fakeClient: newGET(), proxyEnd: proxyEnd, clientEnd: clientEnd.(*net.TCPConn)}
	c.ex.Upgrade = []byte(protocol)
	return c
}

func (c *upgrader) Upgrade(header *httpmsg.ResponseHeader, protocol []byte) (net.Conn, error) {
	c.protocol = string(protocol)
	if c.wrap != nil {
		return c.wrap(c.proxyEnd), c.WriteHeader(header)
	}
	return c.proxyEnd, c.WriteHeader(header)
}

func makeSwitchingResponse(protocol string) string {
	return "HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: " + protocol + "\r\nAccept: x\r\n\r\n"
}

func TestTunnel_CopiesAllDataAndOutlivesTimeouts(t *testing.T) {
	t.Parallel()
	const timeout = 2 * time.Second
	payload := strings.Repeat("x", 1<<20)
	u := newRawFixture(t, func(w serverConn) {
		assert.Equal(t, "GET / HTTP/1.1\r\nHost: shop.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n", w.readHeader())
		w.writeString(makeSwitchingResponse("WebSocket") + "early ")
		w.writeString(w.readAll()) // After the client's half-close.
	})
	c, done := newUpgrader(t, "websocket"), make(chan error)
	go func() {
		done <- u.Forwarder(config.RouteForwarding{ResponseTimeout: timeout, StallTimeout: shortTimeout}).Serve(c.ex, c)
	}()
	assert.Equal(t, exchange.Dropped, <-c.outcomes)
	require.NoError(t, u.Close())
	time.Sleep(timeout + shortTimeout)
	_, err := io.WriteString(c.clientEnd, payload)
	require.NoError(t, err)
	require.NoError(t, c.clientEnd.CloseWrite())
	actual, err := io.ReadAll(c.clientEnd)
	require.NoError(t, err)
	require.NoError(t, <-done)
	assert.True(t, string(actual) == "early "+payload)
	assert.Equal(t, "WebSocket Accept: x|", c.protocol+" "+formatHeaders(c.Header.Headers))
	assert.Equal(t, []int64{1 << 20, 1<<20 + 6}, []int64{c.ex.BytesIn, c.ex.BytesOut})
}

func TestTunnel_EndsOnReset(t *testing.T) {
	u := newRawFixture(t, func(w serverConn) {
		w.readHeader()
		w.writeString(makeSwitchingResponse("websocket"))
		<-t.Context().Done()
	})
	c := newUpgrader(t, "websocket")
	require.NoError(t, c.clientEnd.SetLinger(0))
	require.NoError(t, c.clientEnd.Close())
	require.NoError(t, u.Serve(c.ex, c))
	assert.Zero(t, u.Status().Inflight)
}

func TestUpgrade_RejectsProtocolsThatCarryHTTP(t *testing.T) {
	for _, offer := range []string{"h2c", "H2C", "websocket, h2c", "HTTP/2.0", "TLS/1.2"} {
		u := newRawFixture(t, func(w serverConn) {
			assert.NotContains(t, w.readHeader(), "Upgrade", offer)
			w.writeString(makeSwitchingResponse(offer))
		})
		c := newUpgrader(t, offer)
		requireErrorCode(t, exchange.BadResponse, u.Serve(c.ex, c))
	}
	u, c := newRawFixture(t, respondAlways(makeSwitchingResponse("h2c"))), newUpgrader(t, "websocket")
	requireErrorCode(t, exchange.BadResponse, u.Serve(c.ex, c))
}

func TestUpgrade_RelaysOrdinaryResponseIfDeclined(t *testing.T) {
	u, c := newRawFixture(t, respondAlways(okResponse)), newUpgrader(t, "websocket")
	require.NoError(t, u.Serve(c.ex, c))
	assert.Equal(t, "ok", string(c.Body))
	assert.Equal(t, exchange.Served, <-c.outcomes)
}

// A panickingConn panics in the method with the given name.
type panickingConn struct {
	*netpoll.Conn
	method string
}

func (c panickingConn) NetConn() net.Conn { return c.Conn }

func (c panickingConn) panicIn(method string) {
	if method == c.method {
		panic("test panic in " + method)
	}
}

func (c panickingConn) Read(p []byte) (int, error)  { c.panicIn("Read"); return c.Conn.Read(p) }
func (c panickingConn) Write(p []byte) (int, error) { c.panicIn("Write"); return c.Conn.Write(p) }
func (c panickingConn) CloseWrite() error           { c.panicIn("CloseWrite"); return c.Conn.CloseWrite() }

func TestTunnel_RaisesPanicOnRequestGoroutine(t *testing.T) {
	for _, method := range []string{"Read", "Write", "CloseWrite"} {
		u := newRawFixture(t, func(w serverConn) { w.readHeader(); w.writeString(makeSwitchingResponse("websocket") + "data") })
		c := newUpgrader(t, "websocket")
		c.wrap = func(socket *netpoll.Conn) net.Conn { return panickingConn{socket, method} }
		func() {
			defer func() { assert.Contains(t, recover(), "test panic in "+method) }()
			_ = u.Serve(c.ex, c)
		}()
		assert.True(t, c.proxyEnd.IsDisconnected(), method)
		assert.Zero(t, u.Status().Inflight, method)
	}
}

func TestTunnel_EndsOnceBothPeersHaveClosed(t *testing.T) {
	closeFuncs := map[string]func(*net.TCPConn){
		"close":          func(conn *net.TCPConn) { conn.Close() },
		"data and close": func(conn *net.TCPConn) { _, _ = io.WriteString(conn, "last"); conn.Close() },
		"reset":          func(conn *net.TCPConn) { _ = conn.SetLinger(0); conn.Close() },
	}
	for name, closeConn := range closeFuncs {
		for firstIndex := range 2 {
			serverEnds := make(chan *net.TCPConn)
			u := newRawFixture(t, func(w serverConn) {
				w.readHeader()
				w.writeString(makeSwitchingResponse("websocket"))
				serverEnds <- w.TCPConn
				<-t.Context().Done()
			})
			c, done := newUpgrader(t, "websocket"), make(chan error, 1)
			go func() { done <- u.Serve(c.ex, c) }()
			peers := []*net.TCPConn{c.clientEnd, <-serverEnds}
			first, second := peers[firstIndex], peers[1-firstIndex]
			require.NoError(t, first.CloseWrite())
			_, err := io.ReadAll(second)
			require.NoError(t, err, "the half-close is forwarded")
			closeConn(first)
			closeConn(second)
			select {
			case err := <-done:
				require.NoError(t, err)
			case <-time.After(15 * time.Second): // Half of the timeout of a half-open tunnel.
				require.Fail(t, "the tunnel is still open", "%s, peer %d first", name, firstIndex)
			}
		}
	}
}
