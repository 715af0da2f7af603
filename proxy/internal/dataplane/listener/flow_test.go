package listener_test

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const closedRoute = oneRoute + "gates = ['shut']\n" + closedGate

func TestContinue_IsSentOnceAndOnlyAfterAdmission(t *testing.T) {
	t.Parallel()
	const header = "POST / HTTP/1.1\nHost: a\nexpect: 100-Continue\nContent-Length: 2\n\n"
	r := startNode(t, oneRoute)
	client := r.send(header).expect("HTTP/1.1 100 Continue\n\n").send("hi")
	origin := r.accept()
	assert.Equal(t, "POST / HTTP/1.1\nHost: a\nContent-Length: 2\n\n", origin.readForwardedHeader())
	origin.expect("hi").send("HTTP/1.1 100 Continue\n\n" + okResponse)
	client.expect(okResponse)

	r.reload(closedRoute)
	refused := client.send(header).readResponse()
	assert.Equal(t, http.StatusServiceUnavailable, refused.status)
	assert.True(t, refused.closesConnection)
}

func TestRefusal_PrecedesTheBody(t *testing.T) {
	t.Parallel()
	client := startNode(t, closedRoute).send("POST / HTTP/1.1\nHost: a\nContent-Length: 2\n\n")
	assert.Equal(t, http.StatusServiceUnavailable, client.readResponse().status)
	assert.Equal(t, http.StatusServiceUnavailable, client.send("hi"+getRequest).readResponse().status, "a small body leaves the connection usable")
}

func TestLingeringClose_DeliversResponseAfterLargeUpload(t *testing.T) {
	t.Parallel()
	upload := withBody("POST / HTTP/1.1\nHost: a\n", strings.Repeat("x", 16<<20))
	r := startNode(t, closedRoute)
	assert.Equal(t, http.StatusServiceUnavailable, r.send(upload).readResponse().status)

	r.reload(oneRoute)
	r.serveOrigin(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusRequestEntityTooLarge) })
	assert.Equal(t, http.StatusRequestEntityTooLarge, r.send(upload).readResponse().status)
}

func TestStreams_AreUnbufferedAndSurviveTimeoutsAndReloads(t *testing.T) {
	t.Parallel()
	const timeouts = "head_timeout = '1s'\nidle_timeout = '1s'\nstall_timeout = '1s'\n"
	const upgradeRequest, accepted = "GET / HTTP/1.1\nHost: a\nConnection: Upgrade\nUpgrade: websocket\n\n", "HTTP/1.1 101 Switching Protocols\nConnection: Upgrade\nUpgrade: websocket\n\n"
	const eventHeader = "HTTP/1.1 200 OK\nContent-Type: text/event-stream; charset=utf-8\nTransfer-Encoding: chunked\n\n"
	r := startNode(t, timeouts+oneRoute)
	tunnel, tunnelOrigin := r.send("GET / HTTP/1.1\nHost: a\nconnection: keep-alive\nconnection: upgrade\nupgrade: websocket\n\nearly"), r.accept()
	assert.Equal(t, upgradeRequest, tunnelOrigin.readForwardedHeader())
	tunnelOrigin.send(strings.Replace(accepted, "Connection: Upgrade", "connection: upgrade", 1) + "prompt").expect("early")
	tunnel.expect(accepted + "prompt")
	events, eventsOrigin := r.send(getRequest), r.accept()
	eventsOrigin.readHeader()
	eventsOrigin.send(eventHeader)
	events.expect(eventHeader)

	r.reload(timeouts + closedRoute)
	time.Sleep(1200 * time.Millisecond)

	eventsOrigin.send("5\nfirst\n")
	events.expect("5\nfirst\n")
	require.NoError(t, tunnel.send("ping").Conn.(*net.TCPConn).CloseWrite())
	tunnelOrigin.expect("ping").expectEOF()
	require.NoError(t, tunnelOrigin.send("pong").Close())
	tunnel.expect("pong").expectEOF()
}

func TestForwarding_IsFullDuplex(t *testing.T) {
	t.Parallel()
	r := startNode(t, oneRoute)
	client, origin := r.send("POST / HTTP/1.1\nHost: a\nTransfer-Encoding: chunked\n\n1\na\n"), r.accept()
	origin.readHeader()
	origin.expect("1\na\n").send("HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n1\nA\n")
	client.readHeader()
	client.expect("1\nA\n").send("1\nb\n")
	origin.expect("1\nb\n").send("1\nB\n0\n\n")
	client.expect("1\nB\n0\n\n")
}

func TestForwarding_PropagatesClientDisconnect(t *testing.T) {
	t.Parallel()
	r := startNode(t, oneRoute)
	client, origin := r.send(getRequest), r.accept()
	origin.readHeader()
	require.NoError(t, client.Close())
	_, err := origin.in.ReadByte()
	assert.ErrorIs(t, err, io.EOF)
}

func TestForwarding_SurvivesUpstreamIdleClose(t *testing.T) {
	t.Parallel()
	for _, lastBytes := range []string{"", "HTTP/1.1 408 Request Timeout\nContent-Length: 0\n\n"} {
		r := startNode(t, oneRoute)
		client, origin := r.send(getRequest), r.accept()
		origin.readHeader()
		origin.send(okResponse)
		client.expect(okResponse)
		require.NoError(t, origin.send(lastBytes).Close())
		client.send(withBody("POST / HTTP/1.1\nHost: a\n", "x"))
		origin = r.accept()
		origin.readHeader()
		origin.expect("x").send(okResponse)
		client.expect(okResponse)
	}
}

func TestForwarding_LateResponseReachesNoOtherRequest(t *testing.T) {
	t.Parallel()
	r := startNode(t, oneRoute)
	client, origin := r.send(getRequest), r.accept() // The short timeout could expire during a dial.
	origin.readHeader()
	origin.send(okResponse)
	client.expect(okResponse)

	r.reload(oneRoute + "response_timeout = '50ms'")
	client.send(getRequest)
	late := client.readResponse()
	assert.Equal(t, http.StatusGatewayTimeout, late.status)
	assert.Equal(t, "tidegate; error=http_response_timeout", late.header.Get("Proxy-Status"))
	_, _ = io.WriteString(origin, lineEndReplacer.Replace(withBody("HTTP/1.1 200 OK\n", "late")))

	r.reload(oneRoute)
	client.send(getRequest)
	origin = r.accept()
	origin.readHeader()
	origin.send(okResponse)
	client.expect(okResponse)
}
