package bench

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

const memoryBudgetMiB = 256

const memoryConfig = `
cluster = { redis = "${REDIS}", name = "memory" }
upstream.hung = { servers = ["${SERVICE}"], limit = 4, max_wait = "5m" }
upstream.healthy = { servers = ["${SERVICE}"] }
queue.jobs = { max_bytes = "2GiB", durability = "best-effort" }
route = [
  { name = "hung", path = "/hung", upstream = "hung", response_timeout = "5m" },
  { name = "tunnel", path = "/tunnel", upstream = "healthy" },
  { name = "jobs", path = "/jobs", queue = "jobs", wait = "0s" },
  { name = "results", path = "/results", queue = "jobs", wait = "5m" },
  { name = "other", path = "/other", upstream = "healthy" },
]
[[listener]]
address = "${LISTEN}"
health_path = "/ready"
`

// A memoryLoad is one way to make the proxy hold memory.
type memoryLoad struct {
	name         string
	route        string
	requestCount int
	isUnbounded  bool // It runs without max_memory, so that nothing is refused.
	send         func(b *testing.B, address string, requestCount int)
}

// BenchmarkMemory reports the peak resident memory of a node under each load, and how
// many requests it refused. It fails if a node with a budget of 256 MiB exceeds that, or
// if another route or the health path is refused meanwhile. It needs Linux and 20,000
// descriptors.
func BenchmarkMemory(b *testing.B) {
	const small = "GET /hung HTTP/1.1\r\nHost: shop.test\r\nUser-Agent: bench\r\nAccept: */*\r\n"
	const upload = "POST /jobs HTTP/1.1\r\nHost: shop.test\r\nContent-Length: 1000000\r\n\r\n"
	body := strings.Repeat("x", 1_000_000)
	for _, load := range []memoryLoad{
		{"waiters-unbounded", "hung", 15_000, true, newRequestSender(small + "\r\n")},
		{"waiters", "hung", 15_000, false, newRequestSender(small + "\r\n")},
		{"job-waiters", "results", 5000, false, newRequestSender(strings.Replace(small, "/hung", "/results", 1) + "\r\n")},
		{"cookies", "hung", 15_000, false, newRequestSender(small + "Cookie: " + body[:30_000] + "\r\n\r\n")},
		{"http2", "hung", 50_000, false, newStreamSender(0)},
		{"http2-data", "hung", 2000, false, newStreamSender(256 << 10)},
		{"websockets", "tunnel", 8000, false, openTunnels},
		{"uploads", "jobs", 1000, false, newRequestSender(upload + body)},
		{"stalled-uploads", "jobs", 270, false, newRequestSender(upload + body[1:])},
	} {
		b.Run(load.name, func(b *testing.B) { measureMemory(b, load) })
	}
}

func measureMemory(b *testing.B, load memoryLoad) {
	n := nodetest.New(b, includeIf(!load.isUnbounded, fmt.Sprintf("max_memory = '%dMiB'", memoryBudgetMiB))+memoryConfig)
	n.Env = append(n.Env, "REDIS="+redistest.Start(b).URL(), "SERVICE="+startMemoryService(b))
	n.Start()

	loaded := make(chan struct{})
	var prober sync.WaitGroup
	var failedProbeCount int
	prober.Go(func() { failedProbeCount = probeUntil(loaded, n.URL) })
	load.send(b, n.Address, load.requestCount)
	testkit.WaitUntil(b, "every request has arrived", func() bool {
		counts := n.GetItem("routes", load.route)
		return max(counts.Get("requests").Int(), counts.Get("inflight").Int()+counts.Get("shed").Int()) >= int64(load.requestCount)
	})
	time.Sleep(3 * time.Second) // The node finds the uploads that have stalled.
	close(loaded)
	prober.Wait()

	peakMiB := readPeakResidentMiB(b, n.PID())
	b.ReportMetric(peakMiB, "peak-MiB")
	b.ReportMetric(n.GetItem("routes", load.route).Get("inflight").Float(), "held")
	b.ReportMetric(n.GetItem("routes", load.route).Get("shed").Float(), "refused")
	require.Less(b, peakMiB, float64(memoryBudgetMiB))
	require.Zero(b, failedProbeCount, "requests to another route and to the health path that failed")
	require.Equal(b, http.StatusAccepted, n.Do("POST", n.URL+"/jobs", strings.Repeat("x", 1_000_000)).Status)
}

// probeUntil requests another route and the health path on new connections until done is
// closed, and returns how many requests failed.
func probeUntil(done <-chan struct{}, baseURL string) (failedCount int) {
	client := &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	for {
		for _, path := range []string{"/other", "/ready"} {
			response, err := client.Get(baseURL + path)
			if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusOK {
				failedCount++
			}
		}
		select {
		case <-done:
			return failedCount
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func readPeakResidentMiB(b *testing.B, pid int) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	require.NoError(b, err)
	kibibytes, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	require.NoError(b, err)
	return kibibytes / 1024
}

// startMemoryService returns the address of a service that never responds on /hung,
// switches protocols on /tunnel, and responds with 200 otherwise.
func startMemoryService(b *testing.B) string {
	address := testkit.ReserveAddress(b)
	listener, err := net.Listen("tcp", address)
	require.NoError(b, err)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/hung":
			<-r.Context().Done()
		case "/tunnel":
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				defer conn.Close()
				_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
				_, _ = conn.Read(make([]byte, 1))
			}
		}
	})}
	server.Protocols = new(http.Protocols)
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true) // For gRPC calls.
	go server.Serve(listener)                  //nolint:errcheck // It stops with the benchmark.
	b.Cleanup(func() { _ = server.Close() })
	return address
}

func dialUntilCleanup(b *testing.B, address string) net.Conn {
	conn, err := net.Dial("tcp", address)
	require.NoError(b, err)
	b.Cleanup(func() { _ = conn.Close() })
	require.NoError(b, conn.SetDeadline(time.Now().Add(testkit.DefaultTimeout)))
	return conn
}

// newRequestSender returns a load that sends request once on each of its connections.
func newRequestSender(request string) func(*testing.B, string, int) {
	return func(b *testing.B, address string, requestCount int) {
		encoded := []byte(request)
		var senders sync.WaitGroup
		for range requestCount {
			conn := dialUntilCleanup(b, address)
			senders.Go(func() { _, _ = conn.Write(encoded) }) // The node may close after a refusal.
		}
		senders.Wait()
	}
}

func openTunnels(b *testing.B, address string, tunnelCount int) {
	for range tunnelCount {
		conn := dialUntilCleanup(b, address)
		_, err := io.WriteString(conn, "GET /tunnel HTTP/1.1\r\nHost: shop.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		require.NoError(b, err)
		_, err = bufio.NewReader(conn).ReadString('\n')
		require.NoError(b, err)
	}
}

const streamsPerConn = 250

// newStreamSender returns a load that opens streamsPerConn streams on each of its connections, and
// discards the responses. If dataSize is not zero they are gRPC calls, which then send that many bytes each.
func newStreamSender(dataSize int) func(*testing.B, string, int) {
	return func(b *testing.B, address string, streamCount int) {
		frames := encodeStreams(b, dataSize)
		var senders sync.WaitGroup
		for range streamCount / streamsPerConn {
			conn := dialUntilCleanup(b, address)
			go io.Copy(io.Discard, conn)                     //nolint:errcheck // It stops with the connection.
			senders.Go(func() { _, _ = conn.Write(frames) }) // The node may close a connection that has no stream left.
		}
		senders.Wait()
	}
}

func encodeStreams(b *testing.B, dataSize int) []byte {
	frames := bytes.NewBufferString(http2.ClientPreface)
	framer := http2.NewFramer(frames, nil)
	require.NoError(b, framer.WriteSettings())
	fields := [][2]string{{":method", "POST"}, {":scheme", "http"}, {":authority", "shop.test"}, {":path", "/hung"}}
	if dataSize > 0 {
		fields = append(fields, [2]string{"content-type", "application/grpc"})
	}
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for index := range uint32(streamsPerConn) {
		block.Reset()
		for _, field := range fields {
			require.NoError(b, encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]}))
		}
		header := http2.HeadersFrameParam{StreamID: 2*index + 1, BlockFragment: block.Bytes(), EndStream: dataSize == 0, EndHeaders: true}
		require.NoError(b, framer.WriteHeaders(header))
	}
	data := make([]byte, 16<<10)
	for range dataSize / len(data) {
		for index := range uint32(streamsPerConn) {
			require.NoError(b, framer.WriteData(2*index+1, false, data))
		}
	}
	return frames.Bytes()
}
