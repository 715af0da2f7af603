package h2conn

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"

	"github.com/tidegate/tidegate/proxy/internal/platform/membudget"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

func startClient(socket net.Conn) *Conn {
	client := NewClient(socket, newTestOptions(new(membudget.Budget)))
	go client.Run() //nolint:errcheck // It ends when the test closes the socket.
	return client
}

func startClientOfRawServer(t *testing.T, settings ...http2.Setting) (*Conn, *rawPeer) {
	clientSocket, serverSocket := newSocketPair(t)
	client, server := startClient(clientSocket), newRawPeer(t, serverSocket)
	_, err := io.ReadFull(serverSocket, make([]byte, len(http2.ClientPreface)))
	require.NoError(t, err)
	require.NoError(t, server.WriteSettings(settings...))
	<-client.Ready()
	return client, server
}

func newRequest(path string, endsStream bool) Request {
	block := AppendField(AppendField(AppendField(nil, ":method", "POST"), ":scheme", "http"), ":path", path)
	return Request{Header: block, EndsStream: endsStream}
}

func openStream(t testing.TB, client *Conn, path string, endsStream bool) *Stream {
	s := new(Stream)
	require.True(t, client.TryOpen(s, newRequest(path, endsStream)))
	t.Cleanup(func() { s.Close(http2.ErrCodeCancel) })
	require.NoError(t, s.Send(&Message{}, 0))
	return s
}

func TestConn_CopiesLargeBodiesInBothDirectionsAtOnce(t *testing.T) {
	_, socket := startServer(t)
	client := startClient(socket)
	var running sync.WaitGroup
	for index := range 8 {
		expected := make([]byte, 3<<20+index)
		_, _ = rand.NewChaCha8([32]byte{byte(index)}).Read(expected)
		s := openStream(t, client, "/copy", false)
		running.Go(func() { assert.NoError(t, s.Send(&Message{Data: expected, EndsStream: true}, 0)) })
		running.Go(func() {
			actual, err := io.ReadAll(bodyReader{s})
			assert.NoError(t, err)
			assert.True(t, bytes.Equal(expected, actual))
		})
	}
	running.Wait()
}

func TestClient_ReportsOnlyUnprocessedStreams(t *testing.T) {
	client, server := startClientOfRawServer(t, http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: 3})
	refused, processed, late := openStream(t, client, "/", true), openStream(t, client, "/", true), openStream(t, client, "/", true)
	assert.False(t, client.TryOpen(new(Stream), newRequest("/", true)), "past the server's limit")
	_, _ = server.WriteRSTStream(1, http2.ErrCodeRefusedStream), server.WriteGoAway(3, http2.ErrCodeNo, nil)
	for _, s := range []*Stream{refused, late} {
		_, err := s.ReadHeader(0)
		require.ErrorIs(t, err, ErrUnprocessed)
	}
	assert.False(t, client.TryOpen(new(Stream), newRequest("/", true)), "after GOAWAY")
	require.NoError(t, server.socket.Close())
	_, err := processed.ReadHeader(0)
	assert.ErrorContains(t, err, "connection closed")
}

func TestClient_RejectsMalformedResponse(t *testing.T) {
	for _, fields := range [][]string{
		{"a: b"}, {":status: 20"}, {":status: +20"}, {":status: 101"}, {":status: 103"}, {":status: 200", ":path: /"},
		{":status: 200", "A: b"}, {":status: 200", "a: b\r\nc: d"}, {":status: 200", "content-length: 1"},
	} {
		client, server := startClientOfRawServer(t)
		s := openStream(t, client, "/", true)
		server.writeFields(1, true, fields...)
		_, err := s.ReadHeader(0)
		assert.ErrorContains(t, err, "PROTOCOL_ERROR", fields)
	}
}

func TestClient_KeepsCompleteResponseAfterReset(t *testing.T) {
	client, server := startClientOfRawServer(t)
	s := openStream(t, client, "/", false)
	server.writeFields(1, false, ":status: 413")
	_, _ = server.WriteData(1, true, []byte("early")), server.WriteRSTStream(1, http2.ErrCodeNo)
	server.waitForPing()
	body, err := io.ReadAll(bodyReader{s})
	require.NoError(t, err)
	assert.Equal(t, "early", string(body))
}

func TestClient_SurvivesFramesAfterServersReset(t *testing.T) {
	client, server := startClientOfRawServer(t)
	for range 2 {
		openStream(t, client, "/", true)
	}
	other := openStream(t, client, "/", true)
	_, _ = server.WriteRSTStream(1, http2.ErrCodeCancel), server.WriteData(1, true, []byte("late"))
	_ = server.WriteRSTStream(3, http2.ErrCodeCancel)
	server.writeFields(3, true, "grpc-status: 4")
	server.writeFields(5, true, ":status: 200")
	_, err := other.ReadHeader(0)
	assert.NoError(t, err)
}

func TestClient_SendsNoBlockPastServersLimit(t *testing.T) {
	const maxSize = 1000
	client, server := startClientOfRawServer(t, http2.Setting{ID: http2.SettingMaxHeaderListSize, Val: maxSize})
	longestPath := strings.Repeat("/", maxSize-3*fieldOverhead-len(":methodPOST:schemehttp:path"))
	expectedErr := &HeaderSizeError{Size: maxSize + 1, MaxSize: maxSize}
	var rejected Stream
	require.True(t, client.TryOpen(&rejected, newRequest(longestPath+"/", true)))
	defer rejected.Close(http2.ErrCodeCancel)
	_, err := rejected.ReadHeader(0)
	assert.Equal(t, expectedErr, err)

	s := openStream(t, client, longestPath, false)
	assert.Equal(t, longestPath, readFrameOfType[*http2.MetaHeadersFrame](server).PseudoValue("path"))
	trailers := AppendField(nil, "a", strings.Repeat("b", maxSize-fieldOverhead))
	assert.Equal(t, expectedErr, s.Send(&Message{Trailers: trailers, EndsStream: true}, 0))
	assert.Equal(t, "RST_STREAM CANCEL", server.readOutcome(s.id))
}

func TestCheckLiveness_RetiresConnectionThatIgnoresProbe(t *testing.T) {
	for _, isResponsive := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			clientSocket, serverSocket := net.Pipe()
			defer serverSocket.Close()
			client, server := startClient(clientSocket), newRawPeer(t, serverSocket)
			var pingCount atomic.Int64
			go func() {
				_, _ = io.ReadFull(serverSocket, make([]byte, len(http2.ClientPreface))) // ReadFrame fails too.
				for frame, err := server.ReadFrame(); err == nil; frame, err = server.ReadFrame() {
					if frame.Header().Type == http2.FramePing {
						pingCount.Add(1)
					}
				}
			}()
			require.NoError(t, server.WriteSettings())
			synctest.Wait()
			pending := openStream(t, client, "/", true)
			for range 3 {
				openStream(t, client, "/", true).Reset(http2.ErrCodeCancel)
			}
			if isResponsive {
				require.NoError(t, server.WritePing(true, [8]byte{}))
			}
			synctest.Wait()
			assert.EqualValues(t, 1, pingCount.Load())

			client.CheckLiveness(monotime.Now().Add(time.Minute), time.Hour, time.Minute)
			assert.False(t, pending.IsAborted())
			var next Stream
			require.Equal(t, isResponsive, client.TryOpen(&next, newRequest("/", true)))
			if isResponsive {
				next.Close(http2.ErrCodeCancel)
			}
		})
	}
}

func TestCheckLiveness_ClosesOnlySilentConnection(t *testing.T) {
	client, server := startClientOfRawServer(t)
	s := openStream(t, client, "/", true)
	server.waitForPing()
	now := monotime.Now()
	checkAfterHour := func() {
		now = now.Add(time.Hour)
		client.CheckLiveness(now, time.Minute, time.Minute)
	}
	checkAfterHour()
	checkAfterHour()
	require.NoError(t, server.WritePing(true, readFrameOfType[*http2.PingFrame](server).Data))
	server.waitForPing()
	checkAfterHour()
	checkAfterHour()
	assert.False(t, s.IsAborted())
	checkAfterHour()
	_, err := s.ReadHeader(0)
	assert.ErrorIs(t, err, errPingTimeout)
}

func TestClient_WritesNothingAfterPartialWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clientSocket, serverSocket := net.Pipe()
		client := NewClient(clientSocket, Options{WriteTimeout: time.Minute})
		s := openStream(t, client, "/", false) // Its write times out, since nothing reads.
		go client.Run()                        //nolint:errcheck // It ends after closeTimeout.
		require.NoError(t, s.Send(&Message{Data: []byte("not a frame header")}, 0))
		written, err := io.ReadAll(serverSocket)
		require.NoError(t, err)
		assert.Empty(t, written)
	})
}
