package h2conn

import (
	"bytes"
	"io"
	"net"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/tidegate/tidegate/proxy/internal/platform/membudget"
)

// fuzzPayloads are payloads that random bytes would seldom form.
var fuzzPayloads = [][]byte{
	newRequest("/", false).Header, newRequest("/hold", false).Header,
	newRequest("/refuse", false).Header, newRequest("/copy", false).Header,
	AppendContentLength(newRequest("/copy", false).Header, 4), AppendField(nil, "x-sum", "1"),
	AppendStatus(nil, 200), AppendStatus(nil, 103), AppendContentLength(AppendStatus(nil, 200), 4),
	{}, {0, 0, 0, 7}, {0x7f, 0xff, 0, 0}, {0, 4, 0, 0, 0, 1}, {0, 1, 0, 0, 0, 0}, {0, 0, 0, 1, 0, 0, 0, 0},
	shutdownPing[:], make([]byte, maxFrameSize),
}

// playScript sends one frame for each four bytes of script: its type, flags, stream and payload.
// A payload byte past fuzzPayloads takes the next bytes of script. It lets the connection's
// goroutines settle after each frame, and closes socket at the end.
func playScript(socket net.Conn, conn *Conn, script []byte) {
	defer socket.Close()
	framer := http2.NewFramer(socket, nil)
	_ = framer.WriteSettings()
	for len(script) >= 4 {
		frameType, flags, streamID, choice := http2.FrameType(script[0]%12), http2.Flags(script[1]), uint32(script[2]%8), int(script[3])
		script = script[4:]
		payload := script[:min(choice%16, len(script))]
		if choice < len(fuzzPayloads) {
			payload = fuzzPayloads[choice]
		} else {
			script = script[len(payload):]
		}
		if frameType == 11 {
			conn.Shutdown()
		} else if framer.WriteRawFrame(frameType, flags, streamID, payload) != nil {
			return
		}
		synctest.Wait()
	}
}

// runScript checks that conn ends with no stream left, and that its output is valid frames.
func runScript(t *testing.T, socket net.Conn, conn *Conn, script []byte) {
	outputCh, endedCh := make(chan []byte), make(chan error)
	go func() {
		output, _ := io.ReadAll(socket)
		outputCh <- bytes.TrimPrefix(output, []byte(http2.ClientPreface))
	}()
	go func() { endedCh <- conn.Run() }()
	if conn.isServer() {
		_, _ = io.WriteString(socket, http2.ClientPreface)
	}
	playScript(socket, conn, script)
	require.Error(t, <-endedCh)
	require.Empty(t, conn.streams)
	require.Empty(t, conn.blockedStreams)
	require.Zero(t, conn.receivingCount)

	output := bytes.NewReader(<-outputCh)
	framer := http2.NewFramer(nil, output)
	framer.ReadMetaHeaders = hpack.NewDecoder(initialTableSize, nil)
	framer.SetMaxReadFrameSize(maxFrameSize)
	for output.Len() > 0 {
		_, err := framer.ReadFrame()
		require.NoError(t, err)
	}
}

func FuzzServer(f *testing.F) {
	f.Add([]byte{1, 4, 1, 0, 0, 0, 1, 10, 1, 5, 1, 5, 1, 5, 3, 2, 1, 4, 5, 1, 3, 0, 5, 10})
	f.Add([]byte{4, 0, 0, 12, 1, 0, 1, 3, 9, 4, 1, 5, 0, 0, 1, 16, 8, 0, 1, 11, 11, 0, 0, 0, 6, 1, 0, 15, 0, 1, 1, 9})
	f.Fuzz(func(t *testing.T, script []byte) {
		synctest.Test(t, func(t *testing.T) {
			clientSocket, serverSocket := net.Pipe()
			server := newTestServer(serverSocket)
			runScript(t, clientSocket, server.conn, script)
			require.Zero(t, server.budget.Used())
		})
	})
}

func FuzzClient(f *testing.F) {
	f.Add([]byte{1, 4, 1, 7, 1, 4, 1, 8, 0, 0, 1, 10, 1, 5, 1, 5, 3, 0, 3, 10, 8, 0, 0, 11, 7, 0, 0, 14})
	f.Fuzz(func(t *testing.T, script []byte) {
		synctest.Test(t, func(t *testing.T) {
			clientSocket, serverSocket := net.Pipe()
			var budget membudget.Budget
			options := newTestOptions(&budget)
			client := NewClient(clientSocket, options)
			for index := range 3 {
				s, request := new(Stream), newRequest("/", false)
				request.Memory = options.Memory.NewSibling()
				require.True(t, client.TryOpen(s, request))
				go func() {
					defer s.Close(http2.ErrCodeCancel)
					_ = s.Send(&Message{Data: make([]byte, index*initialWindow/2), EndsStream: true}, 0)
					_, _ = s.ReadHeader(0)
					_, _ = io.ReadAll(bodyReader{s})
				}()
			}
			runScript(t, serverSocket, client, script)
			require.Zero(t, budget.Used())
		})
	})
}
