package h2conn

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/proxy/internal/platform/membudget"
)

// A testServer chooses its behaviour by path: /hold never reads or responds, /refuse replies on
// the read goroutine, /copy streams the body back, and any other responds with describeRequest.
type testServer struct {
	conn   *Conn
	budget membudget.Budget
}

const testBudgetSize = 4 << 20

func newTestServer(netConn net.Conn) *testServer {
	server := new(testServer)
	server.conn = NewServer(netConn, newTestOptions(&server.budget), server)
	return server
}

func newTestOptions(budget *membudget.Budget) Options {
	budget.SetCapacity(testBudgetSize)
	return Options{HeaderTimeout: time.Minute, WriteTimeout: time.Minute, Memory: budget.NewAccount(1).NewReservation(1)}
}

func (*testServer) HandleBatchEnd() {}

func (server *testServer) HandleRequest(header *Header) {
	s := new(Stream)
	server.conn.Accept(s)
	switch {
	case header.IsTruncated || header.Path == "/refuse":
		s.TryReply(Message{Header: AppendStatus(nil, http.StatusServiceUnavailable), Data: make([]byte, 300), EndsStream: true})
		s.Close(http2.ErrCodeInternal)
	case header.Path == "/hold":
		s.WatchAbort(func() { s.Close(http2.ErrCodeInternal) })
	case header.Path == "/copy":
		go copyBody(s)
	default:
		go respondWithDescription(s, header.Method+" "+header.Authority+header.Path, toHTTPHeader(header.Fields))
	}
}

func toHTTPHeader(fields []Field) http.Header {
	header := http.Header{}
	for _, field := range fields {
		header.Add(field.Name, field.Value)
	}
	return header
}

func describeRequest(line string, header http.Header, body []byte, trailers http.Header) string {
	return fmt.Sprintf("%s %q %q %q %q", line, header["X-A"], header["X-B"], body, trailers["X-Sum"])
}

// A bodyReader is a stream's body as an io.Reader.
type bodyReader struct{ *Stream }

func (r bodyReader) Read(p []byte) (int, error) { return r.Stream.Read(p, 0) }

func respondWithDescription(s *Stream, line string, header http.Header) {
	defer s.Close(http2.ErrCodeInternal)
	if body, err := io.ReadAll(bodyReader{s}); err == nil {
		description := describeRequest(line, header, body, toHTTPHeader(s.Trailers()))
		_ = s.Send(&Message{Header: AppendStatus(nil, http.StatusOK), Data: []byte(description), EndsStream: true}, 0)
	}
}

func copyBody(s *Stream) {
	defer s.Close(http2.ErrCodeInternal)
	message, buffer := Message{Header: AppendStatus(nil, http.StatusOK)}, make([]byte, 40_000)
	for !message.EndsStream {
		size, err := s.Read(buffer, 0)
		message.Data, message.EndsStream = buffer[:size], errors.Is(err, io.EOF)
		if err != nil && !message.EndsStream || s.Send(&message, 0) != nil {
			return
		}
	}
}

// newSocketPair returns the two ends of a loopback connection.
func newSocketPair(t testing.TB) (client, server net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	client, err = net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	server, err = listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = client.Close(), server.Close() })
	return client, server
}

// startServer returns a running server and the client's socket. When the test ends it checks
// that the server stops and returns all its memory.
func startServer(t testing.TB) (*testServer, net.Conn) {
	clientSocket, serverSocket := newSocketPair(t)
	server, endedCh := newTestServer(serverSocket), make(chan error, 1)
	go func() { endedCh <- server.conn.Run() }()
	t.Cleanup(func() {
		_ = clientSocket.Close()
		<-endedCh //nolint:errcheck // The test has closed the socket.
		require.Zero(t, server.budget.Used())
	})
	return server, clientSocket
}

// A rawPeer writes arbitrary frames.
type rawPeer struct {
	*http2.Framer
	t       testing.TB
	socket  net.Conn
	block   bytes.Buffer
	encoder *hpack.Encoder
}

func newRawPeer(t testing.TB, socket net.Conn) *rawPeer {
	require.NoError(t, socket.SetDeadline(time.Now().Add(testkit.DefaultTimeout)))
	p := &rawPeer{Framer: http2.NewFramer(socket, socket), t: t, socket: socket}
	p.AllowIllegalWrites, p.ReadMetaHeaders, p.encoder = true, hpack.NewDecoder(initialTableSize, nil), hpack.NewEncoder(&p.block)
	return p
}

func newRawClient(t testing.TB, socket net.Conn) *rawPeer {
	p := newRawPeer(t, socket)
	_, err := io.WriteString(socket, http2.ClientPreface)
	require.NoError(t, errors.Join(err, p.WriteSettings()))
	return p
}

// writeFields sends a header block of fields written as "name: value". Like the other writes
// of these tests it ignores errors, since the peer may have closed: the outcome shows that.
func (p *rawPeer) writeFields(streamID uint32, endsStream bool, fields ...string) {
	p.block.Reset()
	for _, field := range fields {
		name, value, _ := strings.Cut(field, ": ")
		_ = p.encoder.WriteField(hpack.HeaderField{Name: name, Value: value})
	}
	fragments := slices.Collect(slices.Chunk(p.block.Bytes(), maxFrameSize))
	_ = p.WriteHeaders(http2.HeadersFrameParam{
		StreamID: streamID, BlockFragment: fragments[0], EndStream: endsStream, EndHeaders: len(fragments) == 1,
	})
	for index := 1; index < len(fragments); index++ {
		_ = p.WriteContinuation(streamID, index == len(fragments)-1, fragments[index])
	}
}

func (p *rawPeer) writeRequest(streamID uint32, path string, endsStream bool, fields ...string) {
	pseudoFields := []string{":method: POST", ":scheme: http", ":authority: a", ":path: " + path}
	p.writeFields(streamID, endsStream, append(pseudoFields, fields...)...)
}

// readOutcome returns the stream's status and body, or its RST_STREAM, or the next GOAWAY.
func (p *rawPeer) readOutcome(streamID uint32) (outcome string) {
	for {
		frame, err := p.ReadFrame()
		require.NoError(p.t, err)
		if goAway, ok := frame.(*http2.GoAwayFrame); ok {
			return "GOAWAY " + goAway.ErrCode.String()
		}
		if frame.Header().StreamID != streamID {
			continue
		}
		switch frame := frame.(type) {
		case *http2.RSTStreamFrame:
			return "RST_STREAM " + frame.ErrCode.String()
		case *http2.MetaHeadersFrame:
			outcome = frame.PseudoValue("status") + " "
		case *http2.DataFrame:
			outcome += strings.Trim(string(frame.Data()), "\x00")
		default:
			continue
		}
		if frame.Header().Flags.Has(http2.FlagDataEndStream) {
			return strings.TrimSpace(outcome)
		}
	}
}

// readFrameOfType skips frames until one of type F.
func readFrameOfType[F http2.Frame](p *rawPeer) F {
	for {
		frame, err := p.ReadFrame()
		require.NoError(p.t, err)
		if frame, ok := frame.(F); ok {
			return frame
		}
	}
}

// waitForPing returns once the peer has processed every frame sent so far.
func (p *rawPeer) waitForPing() {
	require.NoError(p.t, p.WritePing(false, [8]byte{}))
	readFrameOfType[*http2.PingFrame](p)
}
