package bench

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
)

func formatRoute(name, path, server string) string {
	return fmt.Sprintf("[upstream.%[1]s]\nservers = [%[3]q]\n[[route]]\npath = %[2]q\nupstream = %[1]q\n", name, path, server)
}

func reportFailures(b *testing.B, r wrkResult) {
	b.ReportMetric(float64(r.Requests), "requests")
	b.ReportMetric(float64(r.Refused+r.SocketErrors), "failed")
	b.ReportMetric(0, "ns/op")
}

// startStreamOrigin starts a server that echoes WebSocket messages and sends a server-sent event for each tick.
func startStreamOrigin(b *testing.B, ticks <-chan int) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/streams/socket" {
			if socket, err := websocket.Accept(w, r, nil); err == nil {
				conn := websocket.NetConn(b.Context(), socket, websocket.MessageText)
				_, _ = io.Copy(conn, conn)
			}
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for open := true; open && http.NewResponseController(w).Flush() == nil; {
			var tick int
			tick, open = <-ticks
			fmt.Fprintf(w, "data: %d\n\n", tick)
		}
	}))
	b.Cleanup(server.Close)
	return server.URL
}

// BenchmarkReloads reloads a changed configuration 100 times under load. A
// WebSocket and an event stream must each carry a message after every reload.
func BenchmarkReloads(b *testing.B) {
	const reloads = 100
	ticks := make(chan int)
	defer close(ticks)
	baseConfig := formatRoute("streams", "/streams", startStreamOrigin(b, ticks)) + formatRoute("shop", "/", startNginxOrigin(b, proxySetup{}))
	n := nodetest.Start(b, baseConfig)
	socket, _, err := websocket.Dial(b.Context(), n.URL+"/streams/socket", nil) //nolint:bodyclose // The library closes it.
	require.NoError(b, err)
	defer socket.CloseNow() //nolint:errcheck // The measurement is over.
	response, err := http.Get(n.URL + "/streams/events")
	require.NoError(b, err)
	defer response.Body.Close()
	events := bufio.NewReader(response.Body)

	wait := wrkLoad{URL: n.URL, Connections: 64, Duration: 10 * time.Second}.start(b)
	startTime := time.Now()
	for i := 1; i <= reloads; i++ {
		time.Sleep(time.Until(startTime.Add(time.Duration(i) * 90 * time.Millisecond)))
		n.Reload(baseConfig + fmt.Sprintf("response_fields.set.Generation = %d\n[[route]]\npath = '/r%[1]d'\nrespond = 204\n", i))
		require.NoError(b, socket.Write(b.Context(), websocket.MessageText, []byte("ping")))
		_, _, err := socket.Read(b.Context())
		require.NoError(b, err)
		ticks <- i
		var tick int
		_, err = fmt.Fscanf(events, "data: %d\n\n", &tick)
		require.NoError(b, err)
		require.Equal(b, i, tick)
		if i == reloads/4 || i == reloads/2 || i == reloads {
			b.ReportMetric(getResidentMiB(b, n.PID()), fmt.Sprintf("MiB-after-%d", i))
		}
	}
	require.Less(b, time.Since(startTime), 10*time.Second, "the load must outlast the reloads")
	reportFailures(b, wait())
}

// BenchmarkRollingRestart restarts three nodes in turn behind an HAProxy that
// retries nothing, under a load of POSTs.
func BenchmarkRollingRestart(b *testing.B) {
	const duration = 10 * time.Second
	config := formatRoute("shop", "/", startNginxOrigin(b, proxySetup{})) + "[[listener]]\naddress = '${LISTEN}'\nhealth_path = '/ready'\n[shutdown]\ndrain_delay = '1s'\n"
	address := testkit.ReserveAddress(b)
	sections := "  retries 0\nlisten edge\n  bind " + address + "\n  option httpchk GET /ready\n  default-server check inter 200ms fall 2 rise 2\n"
	nodes := make([]*nodetest.Node, 3)
	for i := range nodes {
		nodes[i] = nodetest.Start(b, config)
		sections += fmt.Sprintf("  server node%d %s\n", i, nodes[i].Address)
	}
	balancer := startHAProxy(b, address, sections)

	wait := wrkLoad{URL: balancer.URL, Connections: 64, Duration: duration, Script: `wrk.method = "POST"; wrk.body = "order"`}.start(b)
	startTime := time.Now()
	for _, n := range nodes {
		time.Sleep(500 * time.Millisecond)
		n.Signal(syscall.SIGTERM)
		require.Zero(b, n.Wait())
		n.Start()
		testkit.WaitUntil(b, "the node has traffic again", func() bool { return n.GetItem("routes", "root").Get("requests").Int() > 0 })
	}
	require.Less(b, time.Since(startTime), duration, "the load must outlast the restarts")
	reportFailures(b, wait())
}

// BenchmarkIdleConnections opens 10,000 connections in each of three rounds. Each
// connection sends one request and then stays idle.
func BenchmarkIdleConnections(b *testing.B) {
	const connections, roundCount = 10_000, 3
	n := nodetest.Start(b, formatRoute("shop", "/", startNginxOrigin(b, proxySetup{})))
	getConnectionCount := func() int64 { return n.MustCallAPI("GET", "/api/v1/listeners", "").JSON("0.connections").Int() }
	for round := 1; round <= roundCount; round++ {
		conns := make([]net.Conn, connections)
		for i := range conns {
			conns[i] = dialAndSendRequest(b, n.Address)
		}
		time.Sleep(time.Second)
		require.EqualValues(b, connections, getConnectionCount())
		b.ReportMetric(getResidentMiB(b, n.PID()), fmt.Sprintf("MiB-wave-%d", round))
		for _, conn := range conns {
			require.NoError(b, conn.Close())
		}
		testkit.WaitUntil(b, "all connections are closed", func() bool { return getConnectionCount() == 0 })
	}
	b.ReportMetric(0, "ns/op")
}

func dialAndSendRequest(b *testing.B, address string) net.Conn {
	conn, err := net.Dial("tcp", address)
	require.NoError(b, err)
	require.NoError(b, conn.(*net.TCPConn).SetLinger(0)) // Avoids TIME_WAIT, which would exhaust the ephemeral ports.
	_, err = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: shop\r\n\r\n")
	require.NoError(b, err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(b, err)
	require.NoError(b, response.Body.Close())
	require.Equal(b, http.StatusOK, response.StatusCode)
	return conn
}
