package h2conn

import (
	"bytes"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"
)

func TestServer_EndsConnectionOnFlood(t *testing.T) {
	for name, writeFrames := range map[string]func(p *rawPeer, streamID uint32){
		"ping":           func(p *rawPeer, _ uint32) { _ = p.WritePing(false, [8]byte{}) },
		"settings":       func(p *rawPeer, _ uint32) { _ = p.WriteSettings() },
		"priority":       func(p *rawPeer, id uint32) { _ = p.WritePriority(id, http2.PriorityParam{}) },
		"unknown":        func(p *rawPeer, _ uint32) { _ = p.WriteRawFrame(0xee, 0, 0, nil) },
		"empty data":     func(p *rawPeer, _ uint32) { _ = p.WriteData(1, false, nil) },
		"window dribble": func(p *rawPeer, _ uint32) { _ = p.WriteWindowUpdate(0, 1) },
		"malformed":      func(p *rawPeer, id uint32) { p.writeRequest(id, "no-slash", true) },
		"excess streams": func(p *rawPeer, id uint32) { p.writeRequest(id, "/hold", true) },
		"repeated setting": func(p *rawPeer, id uint32) {
			if id < 30 {
				_ = p.WriteSettings(slices.Repeat([]http2.Setting{{ID: http2.SettingInitialWindowSize}}, maxSettingsInFrame)...)
			}
		},
		"rapid reset": func(p *rawPeer, id uint32) {
			p.writeRequest(id, "/hold", true)
			_ = p.WriteRSTStream(id, http2.ErrCodeCancel)
		},
		"provoked reset": func(p *rawPeer, id uint32) {
			p.writeRequest(id, "/hold", true)
			_ = p.WriteWindowUpdate(id, 0)
		},
		"empty continuation": func(p *rawPeer, id uint32) {
			if id == 3 {
				_ = p.WriteHeaders(http2.HeadersFrameParam{StreamID: 3})
			}
			_ = p.WriteContinuation(3, false, nil)
		},
		"endless header": func(p *rawPeer, id uint32) {
			if id == 3 {
				_ = p.WriteHeaders(http2.HeadersFrameParam{StreamID: 3})
			}
			if id < 30 {
				_ = p.WriteContinuation(3, false, make([]byte, maxFrameSize))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, socket := startServer(t)
			p := newRawClient(t, socket)
			var flood bytes.Buffer
			reader := p.Framer
			p.Framer = http2.NewFramer(&flood, nil)
			p.AllowIllegalWrites = true
			p.writeRequest(1, "/hold", false)
			for index := range uint32(3 * maxOverheadBurst) {
				writeFrames(p, 3+2*index)
			}
			p.Framer = reader
			go flood.WriteTo(socket) //nolint:errcheck // The server may close first.
			assert.Equal(t, http2.ErrCodeEnhanceYourCalm, readFrameOfType[*http2.GoAwayFrame](p).ErrCode)
		})
	}
}

func TestServer_RespondsToViolation(t *testing.T) {
	for name, c := range map[string]struct {
		writeFrames func(p *rawPeer)
		expected    string
	}{
		"even stream":     {func(p *rawPeer) { p.writeRequest(2, "/", true) }, "GOAWAY PROTOCOL_ERROR"},
		"data on idle":    {func(p *rawPeer) { _ = p.WriteData(5, true, nil) }, "GOAWAY PROTOCOL_ERROR"},
		"reset of idle":   {func(p *rawPeer) { _ = p.WriteRSTStream(5, 0) }, "GOAWAY PROTOCOL_ERROR"},
		"oversized frame": {func(p *rawPeer) { _ = p.WriteData(1, false, make([]byte, maxFrameSize+1)) }, "GOAWAY FRAME_SIZE_ERROR"},
		"excess padding": {func(p *rawPeer) {
			_ = p.WriteRawFrame(http2.FrameData, http2.FlagDataPadded, 1, []byte{1})
		}, "GOAWAY PROTOCOL_ERROR"},
		"bad HPACK":          {func(p *rawPeer) { _ = p.WriteRawFrame(http2.FrameHeaders, 4, 3, []byte{0x80}) }, "GOAWAY COMPRESSION_ERROR"},
		"connection window":  {func(p *rawPeer) { _ = p.WriteWindowUpdate(0, maxWindow) }, "GOAWAY FLOW_CONTROL_ERROR"},
		"stream window":      {func(p *rawPeer) { _ = p.WriteWindowUpdate(1, maxWindow) }, "RST_STREAM FLOW_CONTROL_ERROR"},
		"unended trailers":   {func(p *rawPeer) { p.writeFields(1, false, "a: b") }, "RST_STREAM PROTOCOL_ERROR"},
		"pseudo in trailers": {func(p *rawPeer) { p.writeFields(1, true, ":path: /") }, "RST_STREAM PROTOCOL_ERROR"},
		"data after end":     {func(p *rawPeer) { _, _ = p.WriteData(1, true, nil), p.WriteData(1, true, nil) }, "RST_STREAM STREAM_CLOSED"},
		"data after reset": {func(p *rawPeer) {
			_, _ = p.WriteRSTStream(1, http2.ErrCodeCancel), p.WriteData(1, true, nil)
		}, "RST_STREAM STREAM_CLOSED"},
		"data past window": {func(p *rawPeer) {
			for range streamWindow/maxFrameSize + 1 {
				_ = p.WriteData(1, false, make([]byte, maxFrameSize))
			}
		}, "RST_STREAM FLOW_CONTROL_ERROR"},
	} {
		t.Run(name, func(t *testing.T) {
			_, socket := startServer(t)
			p := newRawClient(t, socket)
			p.writeRequest(1, "/hold", false)
			c.writeFrames(p)
			assert.Equal(t, c.expected, p.readOutcome(1))
		})
	}
}

func TestServer_RefusesStreamPastLimit(t *testing.T) {
	_, socket := startServer(t)
	p := newRawClient(t, socket)
	for index := range uint32(MaxStreams + 1) {
		p.writeRequest(1+2*index, "/hold", true)
	}
	reset := readFrameOfType[*http2.RSTStreamFrame](p)
	assert.Equal(t, http2.ErrCodeRefusedStream, reset.ErrCode)
	assert.EqualValues(t, 1+2*MaxStreams, reset.StreamID)
}

func TestServer_SurvivesHeaderBombAndFramesAfterRefusal(t *testing.T) {
	_, socket := startServer(t)
	p := newRawClient(t, socket)
	p.writeRequest(1, "/", false, slices.Repeat([]string{"x-b: " + strings.Repeat("b", 3000)}, 5000)...)
	assert.Equal(t, "503", p.readOutcome(1))
	assert.Equal(t, "RST_STREAM NO_ERROR", p.readOutcome(1))
	require.NoError(t, p.WriteData(1, false, []byte("in flight")))
	p.writeFields(1, true, "x-a: indexed")
	p.writeRequest(3, "/", true, "x-a: indexed")
	assert.Equal(t, `200 POST a/ ["indexed"] [] "" []`, p.readOutcome(3))
}

func TestServer_ChargesUnreadDataAndResetsPastBudget(t *testing.T) {
	server, socket := startServer(t)
	p := newRawClient(t, socket)
	p.writeRequest(1, "/hold", false)
	require.NoError(t, p.WriteData(1, false, make([]byte, 100)))
	p.waitForPing()
	assert.LessOrEqual(t, server.budget.Used(), int64(2*minBufferSize), "the data and perhaps the PING's reply")

	for id := uint32(3); id < 3+2*2*testBudgetSize/streamWindow; id += 2 {
		p.writeRequest(id, "/hold", false)
		for range streamWindow / maxFrameSize {
			require.NoError(t, p.WriteData(id, false, make([]byte, maxFrameSize)))
		}
		assert.Less(t, server.budget.Used(), int64(testBudgetSize))
	}
	assert.Equal(t, http2.ErrCodeEnhanceYourCalm, readFrameOfType[*http2.RSTStreamFrame](p).ErrCode)
}

func TestServer_StopsReadingFromClientThatDoesNotRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clientSocket, serverSocket := net.Pipe()
		server, endedCh := newTestServer(serverSocket), make(chan error, 1)
		go func() { endedCh <- server.conn.Run() }()
		p := newRawPeer(t, clientSocket)
		readFrameOfType[*http2.WindowUpdateFrame](p)
		flood := bytes.NewBufferString(http2.ClientPreface)
		p.Framer = http2.NewFramer(flood, nil)
		_, _ = p.WriteSettings(), p.WriteWindowUpdate(0, 1<<30)
		p.writeRequest(1, "/hold", false)
		for index := range uint32(10_000) {
			p.writeRequest(3+2*index, "/refuse", true)
		}
		go flood.WriteTo(clientSocket) //nolint:errcheck // It ends when the server closes.
		synctest.Wait()
		assert.LessOrEqual(t, server.budget.Used(), int64(32<<10))
		assert.ErrorContains(t, <-endedCh, "timeout")
		assert.Zero(t, server.budget.Used())
	})
}

func TestServer_ShutdownServesRequestsInFlight(t *testing.T) {
	server, socket := startServer(t)
	p := newRawClient(t, socket)
	p.waitForPing()
	server.conn.Shutdown()
	assert.EqualValues(t, maxStreamID, readFrameOfType[*http2.GoAwayFrame](p).LastStreamID)
	ping := readFrameOfType[*http2.PingFrame](p)
	p.writeRequest(1, "/", false)
	require.NoError(t, p.WritePing(true, ping.Data))
	assert.EqualValues(t, 1, readFrameOfType[*http2.GoAwayFrame](p).LastStreamID)

	p.writeRequest(3, "/", false)
	_, _ = p.WriteData(3, true, []byte("ignored")), p.WriteData(1, true, []byte("served"))
	assert.Equal(t, `200 POST a/ [] [] "served" []`, p.readOutcome(1))
	_, err := p.ReadFrame()
	assert.ErrorIs(t, err, io.EOF)
}

// A lateServer accepts each request only after a shutdown has sent its final GOAWAY.
type lateServer struct{ testServer }

func (server *lateServer) HandleRequest(header *Header) {
	server.conn.Shutdown()
	time.Sleep(3 * closeTimeout)
	server.testServer.HandleRequest(header)
}

func TestServer_ShutdownWaitsForAdmittedRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clientSocket, serverSocket := net.Pipe()
		defer clientSocket.Close()
		server := new(lateServer)
		server.conn = NewServer(serverSocket, newTestOptions(&server.budget), server)
		go server.conn.Run() //nolint:errcheck // It ends when the test closes the socket.
		p := newRawPeer(t, clientSocket)
		readFrameOfType[*http2.WindowUpdateFrame](p)
		_, _ = io.WriteString(clientSocket, http2.ClientPreface) // The outcome shows an error.
		require.NoError(t, p.WriteSettings())
		readFrameOfType[*http2.SettingsFrame](p)
		p.writeRequest(1, "/", true)
		assert.Equal(t, "200", readFrameOfType[*http2.MetaHeadersFrame](p).PseudoValue("status"))
	})
}

func TestServer_TimesOutIncompleteInput(t *testing.T) {
	const settings, unendedHeaders = "\x00\x00\x00\x04\x00\x00\x00\x00\x00", "\x00\x00\x00\x01\x00\x00\x00\x00\x01"
	for _, input := range []string{http2.ClientPreface, http2.ClientPreface + settings + unendedHeaders} {
		synctest.Test(t, func(t *testing.T) {
			clientSocket, serverSocket := net.Pipe()
			go io.Copy(io.Discard, clientSocket)   //nolint:errcheck // It ends when the server closes.
			go io.WriteString(clientSocket, input) //nolint:errcheck // As above.
			start := time.Now()
			require.ErrorContains(t, newTestServer(serverSocket).conn.Run(), "timeout")
			assert.Equal(t, time.Minute, time.Since(start))
		})
	}
}
