package h2

import (
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/listener/clientconn"
	"github.com/tidegate/tidegate/proxy/internal/platform/h2conn"
)

// A singleStreamHandler binds one request to stream.
type singleStreamHandler struct {
	conn   *h2conn.Conn
	stream *stream
}

func (h *singleStreamHandler) HandleRequest(*h2conn.Header) { h.conn.Accept(&h.stream.wire) }
func (*singleStreamHandler) HandleBatchEnd()                {}

// startUpload binds s to a request with an open body, and returns the client's framer. It needs a synctest bubble.
func startUpload(t *testing.T, s *stream) *http2.Framer {
	clientSocket, serverSocket := net.Pipe()
	handler := &singleStreamHandler{stream: s}
	handler.conn = h2conn.NewServer(serverSocket, h2conn.Options{WriteTimeout: time.Minute}, handler)
	go handler.conn.Run()                //nolint:errcheck // It ends when the test closes the socket.
	go io.Copy(io.Discard, clientSocket) //nolint:errcheck // As above.
	t.Cleanup(func() {
		_ = clientSocket.Close()
		s.wire.Close(http2.ErrCodeCancel)
	})
	_, err := io.WriteString(clientSocket, http2.ClientPreface)
	require.NoError(t, err)
	client := http2.NewFramer(clientSocket, nil)
	require.NoError(t, client.WriteSettings())
	block := h2conn.AppendField(h2conn.AppendField(h2conn.AppendField(nil, ":method", "POST"), ":scheme", "http"), ":path", "/")
	require.NoError(t, client.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block, EndHeaders: true}))
	synctest.Wait()
	return client
}

func TestBody_StallTimeoutAfterPauseAppliesOnlyToSilentClient(t *testing.T) {
	const stallTimeout = time.Minute
	for name, isSilent := range map[string]bool{"client resumes": false, "client stays silent": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &stream{streamState: streamState{ex: new(exchange.Exchange), stallTimeout: stallTimeout}}
				client, buffer := startUpload(t, s), make([]byte, 1)
				s.SetPauseTimeout(time.Second)
				_, err := (*body)(s).Read(buffer)
				require.ErrorIs(t, err, exchange.ErrBodyPaused)
				s.SetPauseTimeout(0)

				if !isSilent {
					require.NoError(t, client.WriteData(1, false, []byte("x")))
				}
				time.Sleep(2 * stallTimeout) // The request waits for its permit.
				start, expectedWait := time.Now(), time.Duration(0)
				if !isSilent {
					_, err = (*body)(s).Read(buffer)
					require.NoError(t, err)
					expectedWait = stallTimeout // The data has restarted the timeout.
				}
				_, err = (*body)(s).Read(buffer)
				require.ErrorIs(t, err, clientconn.ErrStalled)
				assert.Equal(t, expectedWait, time.Since(start))
			})
		})
	}
}
