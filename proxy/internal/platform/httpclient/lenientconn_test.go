package httpclient

import (
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// A scriptedConn delivers input in reads of at most readSize bytes, and discards writes.
type scriptedConn struct {
	net.Conn
	input    io.Reader
	readSize int
}

func (c scriptedConn) Read(p []byte) (int, error)  { return c.input.Read(p[:min(len(p), c.readSize)]) }
func (c scriptedConn) Write(p []byte) (int, error) { return len(p), nil }

func TestLenientConn_RepairsHeaderAndPreservesBody(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const body = "a\n\nContent-Length: 1\r\n"
		long := "Long: " + strings.Repeat("x", rapid.IntRange(490, 1030).Draw(t, "valueSize"))
		var input string
		for _, line := range []string{"HTTP/1.1 200 OK", "Content-Length: 22", long, "content-length: 22", ""} {
			input += line + rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "lineEnding")
		}
		conn := NewLenientConn(scriptedConn{input: strings.NewReader(input + body), readSize: rapid.IntRange(1, 2000).Draw(t, "readSize")})
		_, err := io.WriteString(conn, "GET")
		require.NoError(t, err)
		actual, err := io.ReadAll(conn)
		require.NoError(t, err)
		require.Equal(t, "HTTP/1.1 200 OK\r\nContent-Length: 22\r\n"+long+"\r\n\r\n"+body, string(actual))
	})
}
