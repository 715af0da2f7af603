package listener_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/listener"
)

const fixedRoute = "[[route]]\nrespond = 200\nbody = 'fixed'\n"

func (r *testNode) getListenerStatus() listener.Status {
	var all []listener.Status
	r.getAPI("listeners", &all)
	return all[0]
}

func TestTimeouts_SlowClientGets408(t *testing.T) {
	t.Parallel()
	r := startNode(t, "head_timeout = '300ms'\nstall_timeout = '50ms'\n"+oneRoute)
	silent := r.send("")
	assert.Equal(t, http.StatusRequestTimeout, r.send("GET / HTTP/1.1\nHo").readResponse().status)
	silent.expectEOF()

	r.reload("stall_timeout = '50ms'\n" + oneRoute)
	client := r.send("POST / HTTP/1.1\nHost: a\nContent-Length: 9\n\nhi")
	stalled := client.readResponse()
	assert.Equal(t, http.StatusRequestTimeout, stalled.status)
	assert.True(t, stalled.closesConnection)
}

func TestStallTimeout_ClosesClientThatStopsReading(t *testing.T) {
	t.Parallel()
	r := startNode(t, "stall_timeout = '50ms'\n"+oneRoute)
	for _, framing := range []string{"Content-Length: 9000000000\n\n", "\n"} {
		r.send(getRequest)
		origin := r.accept()
		origin.readHeader()
		origin.send("HTTP/1.1 200 OK\n" + framing).writeUntilClosed()
	}
}

// writeUntilClosed writes until the proxy closes the connection.
func (w *testConn) writeUntilClosed() {
	var err error
	for block := make([]byte, 1<<20); err == nil; {
		_, err = w.Write(block)
	}
	require.NotErrorIs(w.t, err, os.ErrDeadlineExceeded)
}

func TestIdleTimeout_KeepsConnectionUntilExpiry(t *testing.T) {
	t.Parallel()
	r := startNode(t, fixedRoute)
	client := r.send(getRequest)
	client.readResponse()
	time.Sleep(700 * time.Millisecond) // The idle period begins under the first timeout.
	r.reload("idle_timeout = '50ms'\n" + fixedRoute)
	assert.Equal(t, "fixed", client.send(getRequest).readResponse().body)
	client.expectEOF()
	assert.EqualValues(t, 1, r.getListenerStatus().Accepted)
}

func TestMaxConnections_RefusesRequestsExceptHealthChecks(t *testing.T) {
	t.Parallel()
	r := startNode(t, "max_connections = 1\nhealth_path = '/ready'\n"+fixedRoute)
	first := r.send(getRequest)
	first.readResponse()
	refused := r.send(getRequest).readResponse()
	assert.Equal(t, http.StatusServiceUnavailable, refused.status)
	assert.True(t, refused.closesConnection)
	assert.Equal(t, http.StatusOK, r.send("GET /ready HTTP/1.0\n\n").readResponse().status)
	assert.EqualValues(t, 2, r.getListenerStatus().Failures["max_connections"])

	require.NoError(t, first.Close())
	testkit.WaitUntil(t, "all connections have closed", func() bool { return r.getListenerStatus().Connections == 0 })
	assert.Equal(t, http.StatusOK, r.send(getRequest).readResponse().status)
}

func TestMaxBody_OversizedBodyGets413(t *testing.T) {
	t.Parallel()
	r := startNode(t, oneRoute+"max_body = '4B'")
	r.serveOrigin(func(w http.ResponseWriter, request *http.Request) {
		if body, err := io.ReadAll(request.Body); err == nil {
			_, _ = w.Write(body)
		}
	})
	const post = "POST / HTTP/1.1\nHost: a\n"
	assert.Equal(t, "four", r.send(withBody(post, "four")).readResponse().body)
	assert.Equal(t, "four", r.send(post+"Transfer-Encoding: chunked\n\n4\nfour\n0\n\n").readResponse().body)
	assert.Equal(t, http.StatusRequestEntityTooLarge, r.send(post+"Content-Length: 5\n\n").readResponse().status)
	assert.Equal(t, http.StatusRequestEntityTooLarge, r.send(post+"Transfer-Encoding: chunked\n\n5\nfive!\n0\n\n").readResponse().status)
}

func TestShutdown_FailsReadinessAndKeepsServing(t *testing.T) {
	t.Parallel()
	const health = "GET /ready?x HTTP/1.1\nHost: a\n\n"
	r := startNode(t, "health_path = '/ready'\n[shutdown]\ndrain_delay = '1h'\n"+strings.Replace(closedRoute, "[[route]]", fixedRoute+"path = '/fixed'\n[[route]]", 1))
	assert.Equal(t, "ready\n", r.send(health).readResponse().body, "no gate applies to health_path")
	ctx := t.Context()
	go r.Shutdown(ctx, true)
	testkit.WaitUntil(t, "readiness fails", func() bool { return r.send(health).readResponse().status == http.StatusServiceUnavailable })
	served := r.send("GET /fixed HTTP/1.1\nHost: a\n\n").readResponse()
	assert.Equal(t, "fixed", served.body)
	assert.True(t, served.closesConnection, "connections close before the drain")
}

func TestReload_DrainsRemovedListener(t *testing.T) {
	t.Parallel()
	r := startNode(t, oneRoute)
	idle, busy, origin := r.send(""), r.send(getRequest), r.accept()
	origin.readHeader()
	old := r.address
	r.address = testkit.ReserveAddress(t)
	r.reload(fixedRoute)

	assert.Equal(t, "fixed", r.send(getRequest).readResponse().body)
	testkit.WaitUntil(t, "the old address is free", func() bool { return !testkit.IsListening(old) })
	idle.expectEOF()
	origin.send(okResponse)
	last := busy.readResponse()
	assert.Equal(t, "ok", last.body)
	assert.True(t, last.closesConnection)
}

func TestDrain_ResetsConnectionsAtDeadline(t *testing.T) {
	t.Parallel()
	r := startNode(t, "[shutdown]\ndrain_timeout = '10ms'\n"+oneRoute)
	client, origin := r.send("GET / HTTP/1.0\n\n"), r.accept()
	origin.readHeader()
	origin.send("HTTP/1.1 200 OK\n\nendless")
	client.readHeader()
	r.Shutdown(context.Background(), false)
	_, err := client.readAll()
	assert.Error(t, err)
}

func TestReload_AddressInUseKeepsOldListener(t *testing.T) {
	t.Parallel()
	r := startNode(t, fixedRoute)
	r.configText = "[[listener]]\naddress = '${ORIGIN}'\n" + oneRoute
	require.ErrorContains(t, r.Reload(), "address already in use (if this node has the port under another address")
	assert.Equal(t, "fixed", r.send(getRequest).readResponse().body)
}

func TestTrustedProxies_AloneSetClientAddress(t *testing.T) {
	t.Parallel()
	const forwardedRequest = "GET / HTTP/1.1\nHost: a\nX-Forwarded-For: 192.0.2.7\nX-Forwarded-Proto: https\nX-Request-Id: r1\n\n"
	r := startNode(t, oneRoute)
	r.serveOrigin(func(w http.ResponseWriter, request *http.Request) {
		fmt.Fprint(w, request.Header["X-Forwarded-For"], request.Header["X-Forwarded-Proto"], request.Header["X-Request-Id"])
	})
	for range 2 {
		assert.Equal(t, "[127.0.0.1] [http] [r1]", r.send(forwardedRequest).readResponse().body)
	}
	warnings := r.getEvents("proxy.untrusted")
	require.Len(t, warnings, 1)
	_, line, _ := strings.Cut(warnings[0].Message, r.address+": ")
	r.reload(line + "\n" + oneRoute)
	assert.Equal(t, "[192.0.2.7, 127.0.0.1] [https] [r1]", r.send(forwardedRequest).readResponse().body)

	const header = "PROXY TCP4 192.0.2.9 192.0.2.1 1 2\n"
	r.reload(line + "\nproxy_protocol = true\n" + oneRoute)
	assert.Equal(t, "[192.0.2.9] [http] [r1]", r.send(header+forwardedRequest).readResponse().body)
	rest, _ := r.send(forwardedRequest).readAll()
	assert.Empty(t, rest, "a trusted peer must send the header")
	r.reload("trusted_proxies = '10.0.0.0/8'\nproxy_protocol = true\n" + oneRoute)
	assert.Equal(t, http.StatusBadRequest, r.send(header+forwardedRequest).readResponse().status)
}
