package listener_test

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"

	"github.com/tidegate/tidegate/internal/testkit"
)

// blockedRoutes has a route whose one permit a test can occupy, beside a healthy one.
const blockedRoutes = `health_path = "/ready"
[upstream.origin]
servers = ["${ORIGIN}"]
limit = 1
max_wait = "5m"
[upstream.healthy]
servers = ["${ORIGIN}"]
[[route]]
name = "blocked"
path = "/blocked"
upstream = "origin"
priority_from = "header:Priority-Class"
[[route]]
name = "healthy"
upstream = "healthy"
`

const getBlocked = "GET /blocked HTTP/1.1\nHost: a\n"

func startWithSmallBudget(t *testing.T) *testNode {
	r := newTestNode(t)
	r.topLevelKeys = "max_memory = '64MiB'\n"
	r.start(blockedRoutes)
	return r
}

// serveBlocked runs a service that echoes bodies, and holds /blocked until unblock is called.
func (r *testNode) serveBlocked() (unblock func()) {
	unblocked := make(chan struct{})
	r.serveOrigin(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/blocked" {
			select {
			case <-unblocked:
			case <-request.Context().Done():
			}
		}
		echoBody(w, request)
	})
	return func() { close(unblocked) }
}

// getMetric returns the value of the first series that starts with prefix.
func (r *testNode) getMetric(prefix string) (value float64) {
	w := dial(r.t, r.adminAddress).send("GET /metrics HTTP/1.0\nAuthorization: Bearer token\n\n")
	defer w.Close()
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(prefix) + `.* (\S+)$`).FindStringSubmatch(w.readResponse().body)
	require.NotNil(r.t, match, prefix)
	_, err := fmt.Sscan(match[1], &value)
	require.NoError(r.t, err)
	return value
}

type routeCounts struct{ Requests, Inflight, Shed int }

func (r *testNode) getBlockedCounts() routeCounts {
	var routes []routeCounts
	r.getAPI("routes", &routes)
	return routes[0]
}

// sendBlocked sends request on count new connections, and waits until each is held or shed.
func (r *testNode) sendBlocked(count int, request string) (clients []*testConn) {
	before := r.getBlockedCounts()
	for range count {
		clients = append(clients, r.send(request))
	}
	testkit.WaitUntil(r.t, "every request has arrived", func() bool {
		counts := r.getBlockedCounts()
		return counts.Inflight+counts.Shed >= before.Inflight+before.Shed+count
	})
	return clients
}

func (r *testNode) waitUntilBudgetIsEmpty() {
	testkit.WaitUntil(r.t, "nothing is reserved", func() bool { return r.getMetric("tidegate_memory_reserved_bytes") == 0 })
}

func TestMemoryBudget_FloodIsRefusedByPriorityAndSparesOtherRoutes(t *testing.T) {
	t.Parallel()
	r := startWithSmallBudget(t)
	unblock := r.serveBlocked()
	request := getBlocked + "Cookie: " + strings.Repeat("x", 30_000) + "\n"
	var clients []*testConn
	for r.getBlockedCounts().Shed == 0 {
		clients = append(clients, r.sendBlocked(20, request+"\n")...)
	}
	assert.Less(t, r.getMetric("tidegate_memory_reserved_bytes"), r.getMetric("tidegate_memory_budget_bytes"))

	for request, expected := range map[string]int{
		getRequest:                             http.StatusOK,
		"GET /ready HTTP/1.1\nHost: a\n\n":     http.StatusOK,
		getBlocked + "Priority-Class: low\n\n": http.StatusServiceUnavailable,
	} {
		client := r.send(request)
		assert.Equal(t, expected, client.readResponse().status, request)
		clients = append(clients, client)
	}
	var causes []struct{ Gate, Route string }
	r.getAPI("causes", &causes)
	assert.Equal(t, []struct{ Gate, Route string }{{"max_memory", "blocked"}}, causes)

	critical := r.sendBlocked(1, request+"Priority-Class: critical\n\n")[0]
	unblock()
	assert.Equal(t, http.StatusOK, critical.readResponse().status)
	for _, client := range append(clients, critical) {
		require.NoError(t, client.Close())
	}
	r.waitUntilBudgetIsEmpty()
}

func TestMemoryBudget_StalledUploadsAreRefusedUnderPressure(t *testing.T) {
	t.Parallel()
	r := startWithSmallBudget(t)
	r.serveBlocked()
	const size = 500_000
	upload := withBody("POST /blocked HTTP/1.1\nHost: a\n", strings.Repeat("x", size))
	uploadCount := int(0.65 * r.getMetric("tidegate_memory_budget_bytes") / (size + 50_000))
	r.sendBlocked(uploadCount, upload[:len(upload)-1])
	testkit.WaitUntil(t, "a stalled upload is shed", func() bool { return r.getBlockedCounts().Shed > 0 })
	assert.Len(t, r.send(strings.Replace(upload, "/blocked", "/", 1)).readResponse().body, size)
}

func TestSuspendedRequest_KeepsBodiesPipeliningAndErrors(t *testing.T) {
	t.Parallel()
	r := startNode(t, blockedRoutes)
	unblock := r.serveBlocked()
	clients := r.sendBlocked(100, withBody("POST /blocked HTTP/1.1\nHost: a\n", "waited"))

	large := strings.Repeat("x", 100_000)
	client := r.send(withBody("POST / HTTP/1.1\nHost: a\n", "first") + withBody("POST /?"+large[:5000]+" HTTP/1.1\nHost: a\n", large) +
		"POST / HTTP/1.1\nHost: a\nTransfer-Encoding: chunked\nTrailer: Sum\n\n2\nab\n")
	assert.Equal(t, "first", client.readResponse().body)
	assert.Equal(t, large, client.readResponse().body)
	assert.Equal(t, "abc3", client.send("1\nc\n0\nSum: 3\n\nGET / HTTP/1.1\n").readResponse().body)
	assert.Equal(t, http.StatusExpectationFailed, client.send("Host: a\nExpect: nothing\n\n").readResponse().status)
	client.expectEOF()
	require.NoError(t, client.Close())

	unblock()
	for _, waiter := range clients {
		assert.Equal(t, "waited", waiter.readResponse().body)
		assert.Equal(t, http.StatusOK, waiter.send(getRequest).readResponse().status)
		require.NoError(t, waiter.Close())
	}
	r.waitUntilBudgetIsEmpty()
}

func TestHTTP2_ChangedIdleTimeoutReachesOpenConnections(t *testing.T) {
	t.Parallel()
	r := startNode(t, fixedRoute)
	client := r.send("")
	_, err := io.WriteString(client.Conn, http2.ClientPreface)
	require.NoError(t, err)
	framer := http2.NewFramer(client.Conn, client.in)
	require.NoError(t, framer.WriteSettings())
	frame, err := framer.ReadFrame()
	require.NoError(t, err)

	r.reload("idle_timeout = '10ms'\n" + fixedRoute)
	for frame.Header().Type != http2.FrameGoAway {
		frame, err = framer.ReadFrame()
		require.NoError(t, err)
	}
	assert.Equal(t, http2.ErrCodeNo, frame.(*http2.GoAwayFrame).ErrCode)
}

func TestShutdown_RefusesWaitingRequestsWith503(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{
		"upstream limit": blockedRoutes,
		"route limit":    strings.NewReplacer("limit = 1\n", "", "priority_from", "limit = 1\npriority_from").Replace(blockedRoutes),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startNode(t, config+"[shutdown]\ndrain_timeout = '2s'\n")
			r.send(getBlocked + "\n")
			r.accept().readHeader()
			waiter := r.sendBlocked(1, getBlocked+"\n")[0]
			r.Shutdown(t.Context(), false)
			assert.Equal(t, http.StatusServiceUnavailable, waiter.readResponse().status)
		})
	}
}

func TestShutdown_IdleTunnelIsNotAnIdleConnection(t *testing.T) {
	t.Parallel()
	const upgrade = "Connection: Upgrade\nUpgrade: websocket\n\n"
	r := startNode(t, "[shutdown]\ndrain_timeout = '1h'\n"+oneRoute)
	client, origin := r.send("GET / HTTP/1.1\nHost: a\n"+upgrade), r.accept()
	origin.readHeader()
	origin.send("HTTP/1.1 101 Switching Protocols\n" + upgrade)
	client.readHeader()
	idle := r.send(getRequest)
	other := r.accept()
	other.readHeader()
	other.send(okResponse)
	idle.expect(okResponse)

	var shutdown sync.WaitGroup
	shutdown.Go(func() { r.Shutdown(t.Context(), false) })
	idle.expectEOF()
	client.send("ping")
	require.NoError(t, origin.expect("ping").Close())
	require.NoError(t, client.Close())
	shutdown.Wait()
}
