package listener_test

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
	"github.com/tidegate/tidegate/proxy/internal/node"
)

// A testNode is a node in this process, with a listening socket as its upstream, on which
// the test accepts connections itself or runs a server.
type testNode struct {
	*node.Node
	t                     testing.TB
	address, adminAddress string
	directory             string
	origin                *net.TCPListener
	configText            string
	topLevelKeys          string
}

const oneRoute = "[[route]]\nupstream = 'origin'\n"

// closedGate is a gate named "shut" that refuses everything.
const closedGate = `
[gauge.none]
source = "push"
[gate.shut]
type = "watermark"
gauge = "none"
high = 2
low = 1
mode = "closed"
`

// startNode runs a configuration that begins inside its [[listener]].
func startNode(t testing.TB, text string) *testNode {
	t.Helper()
	r := newTestNode(t)
	r.start(text)
	return r
}

func newTestNode(t testing.TB) *testNode {
	origin, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = origin.Close() })
	return &testNode{t: t, address: testkit.ReserveAddress(t), adminAddress: testkit.ReserveAddress(t), directory: t.TempDir(), origin: origin.(*net.TCPListener)}
}

func (r *testNode) start(text string) {
	r.t.Helper()
	r.configText = text
	n, err := node.Start(node.Options{Load: r.loadConfig, Log: slog.New(slog.DiscardHandler)})
	require.NoError(r.t, err)
	r.Node = n
	r.t.Cleanup(r.stop)
}

func (r *testNode) stop() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	r.Shutdown(ctx, false)
}

func (r *testNode) loadConfig() (*config.Config, error) {
	text := r.topLevelKeys + "[[listener]]\naddress = '" + r.address + "'\n" + r.configText + "\n[admin]\naddress = '${ADMIN}'\ntoken = 'token'\n"
	if !strings.Contains(text, "[upstream.origin]") {
		text += "[upstream.origin]\nservers = ['${ORIGIN}']\n"
	}
	text = strings.NewReplacer("${ADMIN}", r.adminAddress, "${ORIGIN}", r.origin.Addr().String()).Replace(text)
	return config.Parse(filepath.Join(r.directory, "proxy.toml"), text)
}

func (r *testNode) reload(text string) {
	r.t.Helper()
	r.configText = text
	require.NoError(r.t, r.Reload())
}

// serveOrigin runs an HTTP server as the upstream.
func (r *testNode) serveOrigin(handler http.HandlerFunc) {
	server := &http.Server{Handler: handler, DisableGeneralOptionsHandler: true}
	go server.Serve(r.origin) //nolint:errcheck // It ends with the test.
	r.t.Cleanup(func() { _ = server.Close() })
}

func (r *testNode) getAPI(path string, into any) {
	r.t.Helper()
	w := dial(r.t, r.adminAddress).send("GET /api/v1/" + path + " HTTP/1.0\nAuthorization: Bearer token\n\n")
	defer w.Close()
	require.NoError(r.t, json.Unmarshal([]byte(w.readResponse().body), into))
}

func (r *testNode) getEvents(kind string) (found []event.Event) {
	var all []event.Event
	r.getAPI("events", &all)
	for _, e := range all {
		if string(e.Kind) == kind {
			found = append(found, e)
		}
	}
	return found
}

// A testConn is one end of a connection. In what it sends and expects, "\n" stands
// for CR LF and "␊" for a bare line feed.
type testConn struct {
	net.Conn
	t  require.TestingT
	in *bufio.Reader
}

var lineEndReplacer = strings.NewReplacer("\n", "\r\n", "␊", "\n")

func newTestConn(t testing.TB, conn net.Conn, err error) *testConn {
	t.Helper()
	require.NoError(t, err)
	require.NoError(t, conn.SetDeadline(time.Now().Add(testkit.DefaultTimeout)))
	t.Cleanup(func() { _ = conn.Close() })
	return &testConn{conn, t, bufio.NewReader(conn)}
}

func dial(t testing.TB, address string) *testConn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	return newTestConn(t, conn, err)
}

// send opens a client connection and writes text to it.
func (r *testNode) send(text string) *testConn { return dial(r.t, r.address).send(text) }

// accept returns the service's end of the proxy's next connection.
func (r *testNode) accept() *testConn {
	r.t.Helper()
	require.NoError(r.t, r.origin.SetDeadline(time.Now().Add(testkit.DefaultTimeout)))
	conn, err := r.origin.Accept()
	return newTestConn(r.t, conn, err)
}

func (w *testConn) send(text string) *testConn {
	_, err := io.WriteString(w.Conn, lineEndReplacer.Replace(text))
	require.NoError(w.t, err)
	return w
}

func (w *testConn) expect(text string) *testConn {
	actual := make([]byte, len(lineEndReplacer.Replace(text)))
	n, err := io.ReadFull(w.in, actual)
	require.Equal(w.t, lineEndReplacer.Replace(text), string(actual[:n]), "read ended with: %v", err)
	return w
}

// readHeader reads a header, with "\n" for its line ends.
func (w *testConn) readHeader() (header string) {
	for !strings.HasSuffix(header, "\n\n") {
		line, err := w.in.ReadString('\n')
		require.NoError(w.t, err, "after %q", header)
		header += strings.TrimSuffix(line, "\r\n") + "\n"
	}
	return header
}

var forwardingLine = regexp.MustCompile(`(?m)^X-(Forwarded-(For|Proto|Host)|Request-Id): .*\n`)

// readForwardedHeader reads a request's header, without the headers that the proxy adds to every request.
func (w *testConn) readForwardedHeader() string {
	return forwardingLine.ReplaceAllString(w.readHeader(), "")
}

// readAll reads until the connection ends, and returns the read error, if any.
func (w *testConn) readAll() (string, error) {
	rest, err := io.ReadAll(w.in)
	return strings.ReplaceAll(string(rest), "\r\n", "\n"), err
}

func (w *testConn) expectEOF() {
	rest, err := w.readAll()
	require.NoError(w.t, err)
	require.Empty(w.t, rest)
}

type response struct {
	status           int
	header           http.Header
	closesConnection bool
	body             string
}

func (w *testConn) readResponse() response {
	r, err := http.ReadResponse(w.in, nil)
	require.NoError(w.t, err)
	defer r.Body.Close()
	body, err := io.ReadAll(r.Body)
	require.NoError(w.t, err)
	return response{r.StatusCode, r.Header, r.Close, string(body)}
}

const (
	getRequest = "GET / HTTP/1.1\nHost: a\n\n"
	okResponse = "HTTP/1.1 200 OK\nContent-Length: 2\n\nok"
)
