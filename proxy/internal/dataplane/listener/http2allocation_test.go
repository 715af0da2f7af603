//go:build !race

// The race detector makes sync.Pool drop items, so allocations are counted without it.

package listener_test

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// A frameConn reads and writes frames without allocating.
type frameConn struct {
	*http2.Framer
	reader *bufio.Reader
	writer *bufio.Writer
}

func newFrameConn(conn net.Conn) frameConn {
	reader, writer := bufio.NewReader(conn), bufio.NewWriter(conn)
	return frameConn{http2.NewFramer(writer, reader), reader, writer}
}

// readStreamEnd discards frames until one that ends a stream. It flushes before it waits.
func (c frameConn) readStreamEnd() (streamID uint32, err error) {
	for {
		if c.reader.Buffered() == 0 {
			_ = c.writer.Flush() // Reading fails too.
		}
		header, err := c.ReadFrameHeader()
		if err != nil {
			return 0, err
		}
		_, err = c.reader.Discard(int(header.Length))
		if err != nil || header.StreamID != 0 && header.Flags.Has(http2.FlagDataEndStream) {
			return header.StreamID, err
		}
	}
}

// A blockWriter writes a header block whose fields are indexed from its second use, as browsers do.
type blockWriter struct{ next, indexed []byte }

func newBlockWriter(namesAndValues ...string) *blockWriter {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	encode := func() []byte {
		block.Reset()
		for index := 0; index < len(namesAndValues); index += 2 {
			_ = encoder.WriteField(hpack.HeaderField{Name: namesAndValues[index], Value: namesAndValues[index+1]})
		}
		return bytes.Clone(block.Bytes())
	}
	return &blockWriter{encode(), encode()}
}

func (w *blockWriter) write(conn frameConn, streamID uint32, endsStream bool) {
	_ = conn.WriteHeaders(http2.HeadersFrameParam{StreamID: streamID, BlockFragment: w.next, EndStream: endsStream, EndHeaders: true})
	w.next = w.indexed
}

var http2Message = make([]byte, 100)

// serveUnaryCalls responds to each request on the first connection.
func serveUnaryCalls(r *testNode) {
	socket, err := r.origin.Accept()
	if err != nil {
		return
	}
	defer socket.Close()
	_, _ = io.ReadFull(socket, make([]byte, len(http2.ClientPreface)))
	conn, header := newFrameConn(socket), newBlockWriter(":status", "200", "content-type", "application/grpc")
	trailers := encodeFields("accept-encoding: gzip, deflate") // It is in HPACK's static table.
	_, _ = conn.WriteSettings(), conn.WriteWindowUpdate(0, 1<<30)
	for id, err := conn.readStreamEnd(); err == nil; id, err = conn.readStreamEnd() {
		header.write(conn, id, false)
		_ = conn.WriteData(id, false, http2Message)
		_ = conn.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: trailers, EndStream: true, EndHeaders: true})
	}
}

type http2Workload struct {
	name, route, contentType string
	serve                    func(*testNode)
	isAdmitted               bool
}

var http2Workloads = []http2Workload{
	{"refusal", closedRoute, "", func(*testNode) {}, false},
	{"http1-upstream", oneRoute, "", respondToEachRead, true},
	{"http2-upstream", http2Route, "", serveUnaryCalls, true},
	{"grpc", oneRoute, "application/grpc", serveUnaryCalls, true},
}

// start returns a function that sends streamCount requests at once, and reads their responses.
func (w http2Workload) start(t testing.TB, streamCount int) (roundTrip func()) {
	r := startNode(t, w.route)
	go w.serve(r)
	socket := r.send("PRI * HTTP/2.0\n\nSM\n\n").Conn
	require.NoError(t, socket.SetDeadline(time.Now().Add(time.Minute)))
	conn, streamID, hasBody := newFrameConn(socket), uint32(1), w.contentType != ""
	_, _ = conn.WriteSettings(), conn.WriteWindowUpdate(0, 1<<30)
	header := newBlockWriter(":method", "POST", ":scheme", "http", ":authority", "shop.test", ":path", "/items?page=2",
		"user-agent", "Mozilla/5.0 (X11; Linux x86_64)", "accept", "*/*", "content-type", w.contentType, "cookie", "a=1", "cookie", "b=2")
	t.Cleanup(func() {
		var routes []struct{ Admitted, Shed, Errors int }
		r.getAPI("routes", &routes)
		assert.Equal(t, w.isAdmitted, routes[0].Shed == 0, "%+v", routes)
		assert.Zero(t, routes[0].Errors)
	})
	return func() {
		for range streamCount {
			header.write(conn, streamID, !hasBody)
			if hasBody {
				_ = conn.WriteData(streamID, true, http2Message)
			}
			streamID += 2
		}
		for range streamCount {
			if _, err := conn.readStreamEnd(); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestHTTP2_RequestAllocatesNothing(t *testing.T) {
	for _, workload := range http2Workloads {
		t.Run(workload.name, func(t *testing.T) {
			roundTrip := workload.start(t, 1)
			for range 500 {
				roundTrip()
			}
			assert.Zero(t, testing.AllocsPerRun(1000, roundTrip))
		})
	}
}

// BenchmarkHTTP2 times one request without TLS, with its client and its service in the process.
func BenchmarkHTTP2(b *testing.B) {
	const streamCount = 8
	for _, workload := range http2Workloads {
		b.Run(workload.name, func(b *testing.B) {
			roundTrip := workload.start(b, streamCount)
			b.ReportAllocs()
			for index := 0; b.Loop(); index++ {
				if index%streamCount == 0 {
					roundTrip()
				}
			}
		})
	}
}
