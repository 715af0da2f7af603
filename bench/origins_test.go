package bench

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/tidegate/tidegate/internal/testkit"
)

// startNginxOrigin responds with 100 bytes, or with 1 MiB at /large.
func startNginxOrigin(t testing.TB, s proxySetup) string {
	address := testkit.ReserveAddress(t)
	largeFile := writeFile(t, "large", strings.Repeat("x", mib))
	protocol := includeIf(s.isHTTP2Origin, "http2") + includeIf(s.originCAFile != "", "ssl; "+formatNginxCertificate(s.originCAFile))
	startNginx(t, address, `server { listen `+address+` backlog=4096 `+protocol+`; sendfile on;
  location / { return 200 "`+strings.Repeat("x", 100)+`"; }
  location = /large { root `+filepath.Dir(largeFile)+`; } }`)
	return address
}

// startGoOrigin serves the workloads that need more than a fixed response.
func startGoOrigin(t testing.TB, _ proxySetup) string {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/slow", func(http.ResponseWriter, *http.Request) { time.Sleep(30 * time.Millisecond) })
	mux.HandleFunc("/upload", func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	mux.HandleFunc("/chunked", writeChunks)
	mux.HandleFunc("/events", writeEvents)
	mux.HandleFunc("/echo", echoMessages)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

var pageFragment = []byte(strings.Repeat("x", 3000))

// writeChunks sends a page of 48 KB without a length, as a template engine does.
func writeChunks(w http.ResponseWriter, _ *http.Request) {
	for range 16 {
		_, _ = w.Write(pageFragment)
	}
}

// writeEvents sends a server-sent event every 5 ms until the client disconnects.
func writeEvents(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	for ticks := time.Tick(5 * time.Millisecond); r.Context().Err() == nil; <-ticks {
		_, _ = io.WriteString(w, `data: {"choices": [{"delta": {"content": "token"}}]}`+"\n\n")
		_ = http.NewResponseController(w).Flush()
	}
}

func echoMessages(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer conn.CloseNow() //nolint:errcheck // The client has disconnected.
	for {
		_, message, err := conn.Read(context.Background())
		if err != nil || conn.Write(context.Background(), websocket.MessageBinary, message) != nil {
			return
		}
	}
}

func startGRPCOrigin(t testing.TB, _ proxySetup) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	go server.Serve(listener) //nolint:errcheck // It returns after Stop.
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}
