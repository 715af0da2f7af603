package e2e

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
)

func formatUpstreamConfig(servers ...string) string {
	list := ""
	for _, server := range servers {
		list += strconv.Quote(server) + ","
	}
	return "[upstream.shop]\nservers = [" + list + "]\n[[route]]\nupstream = 'shop'\n"
}

func startHTTPServer(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestUpstream_EjectsAndReportsUnreachableServer(t *testing.T) {
	t.Parallel()
	alive, dead := startHTTPServer(t, func(http.ResponseWriter, *http.Request) {}), testkit.ReserveAddress(t)
	n := nodetest.Start(t, formatUpstreamConfig(alive, dead))
	for range 20 {
		require.Equal(t, http.StatusOK, n.Do("POST", n.URL, "order").Status)
	}
	n.Reload(formatUpstreamConfig(dead, alive))
	shop := n.GetItem("upstreams", "shop")
	assert.JSONEq(t, `["ejected","up"]`, shop.Get("servers.#.state").Raw)
	assert.EqualValues(t, 20, shop.Get("servers.1.requests").Int())
	assert.Contains(t, shop.Get("servers.0.last_error").Str, "connection refused")
	down := n.GetEvents("server.down")
	require.Len(t, down, 1)
	assert.Equal(t, dead, down[0].Get("server").Str)
	assert.Contains(t, n.MustCallAPI("GET", "/metrics", "").Body, `tidegate_upstream_servers{state="ejected",upstream="shop"} 1`)
}

func TestUpstream_ForwardsLargeBodyCompletelyOrFails(t *testing.T) {
	t.Parallel()
	body := make([]byte, 9<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	n := nodetest.Start(t, formatUpstreamConfig(startHTTPServer(t, func(w http.ResponseWriter, r *http.Request) {
		actual, _ := io.ReadAll(r.Body)
		missing, _ := strconv.Atoi(r.URL.RawQuery)
		w.Header().Set("Content-Length", strconv.Itoa(len(actual)+missing))
		_, _ = w.Write(actual)
	})))
	for range 2 {
		assert.True(t, n.Do("PUT", n.URL, string(body)).Body == string(body))
	}
	response, err := http.Post(n.URL+"?1", "", bytes.NewReader(body))
	require.NoError(t, err)
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	assert.Error(t, err)
}

func TestStreams_SurviveUpstreamRemoval(t *testing.T) {
	t.Parallel()
	events, cancelled := make(chan string), make(chan bool)
	n := nodetest.Start(t, formatUpstreamConfig(startHTTPServer(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/socket" {
			if socket, err := websocket.Accept(w, r, nil); assert.NoError(t, err) {
				echo := websocket.NetConn(t.Context(), socket, websocket.MessageText)
				_, _ = io.Copy(echo, echo)
			}
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for http.NewResponseController(w).Flush() == nil {
			select {
			case event := <-events:
				fmt.Fprintln(w, event)
			case <-r.Context().Done():
				close(cancelled)
				return
			}
		}
	})))
	socket, _, err := websocket.Dial(t.Context(), n.URL+"/socket", nil) //nolint:bodyclose // The socket owns it.
	require.NoError(t, err)
	defer socket.CloseNow() //nolint:errcheck // The test is over.
	stream, err := http.Get(n.URL)
	require.NoError(t, err)

	n.Reload("[[route]]\nrespond = 404\n")
	require.NoError(t, socket.Write(t.Context(), websocket.MessageText, []byte("hello")))
	_, echo, err := socket.Read(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "hello", string(echo))
	events <- "data: 1"
	line, err := bufio.NewReader(stream.Body).ReadString('\n')
	require.NoError(t, err)
	assert.Equal(t, "data: 1\n", line)

	require.NoError(t, stream.Body.Close())
	<-cancelled
}

func TestGRPC_WorksWithDefaultSettings(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server, service := grpc.NewServer(), health.NewServer()
	grpc_health_v1.RegisterHealthServer(server, service)
	reflection.Register(server)
	go server.Serve(listener) //nolint:errcheck // It stops with Stop.
	defer server.Stop()
	n := nodetest.Start(t, formatUpstreamConfig(listener.Addr().String()))
	conn, err := grpc.NewClient(n.Address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer conn.Close()
	ctx, cancel := context.WithTimeout(t.Context(), testkit.DefaultTimeout)
	defer cancel()

	client := grpc_health_v1.NewHealthClient(conn)
	response, err := client.Check(ctx, &grpc_health_v1.HealthCheckRequest{})
	require.NoError(t, err)
	assert.Equal(t, grpc_health_v1.HealthCheckResponse_SERVING, response.Status)
	_, err = client.Check(ctx, &grpc_health_v1.HealthCheckRequest{Service: "other"})
	assert.Equal(t, codes.NotFound, status.Code(err), "a trailers-only response")

	duplex, err := grpc_reflection_v1.NewServerReflectionClient(conn).ServerReflectionInfo(ctx)
	require.NoError(t, err)
	for range 3 {
		require.NoError(t, duplex.Send(&grpc_reflection_v1.ServerReflectionRequest{
			MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_ListServices{},
		}))
		services, err := duplex.Recv()
		require.NoError(t, err)
		assert.Len(t, services.GetListServicesResponse().Service, 3)
	}
	watch, err := client.Watch(ctx, &grpc_health_v1.HealthCheckRequest{})
	require.NoError(t, err)
	_, err = watch.Recv()
	require.NoError(t, err)
	n.WaitUntilReady("two streams are open", func() bool { return n.GetItem("upstreams", "shop").Get("inflight").Int() == 2 })
	cancel()
	n.WaitUntilReady("both streams have ended", func() bool { return n.GetItem("upstreams", "shop").Get("inflight").Int() == 0 })
	assert.Zero(t, n.GetItem("upstreams", "shop").Get("failures").Int())
}
