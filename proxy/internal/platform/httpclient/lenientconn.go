package httpclient

import (
	"bufio"
	"bytes"
	"net"

	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

// A lenientConn repairs two defects of response headers that RFC 9112 lets a client accept
// and that fasthttp rejects: bare LF line endings, and a repeated, identical Content-Length.
type lenientConn struct {
	net.Conn
	input      *bufio.Reader
	header     bytes.Buffer // Repaired, and not yet read.
	isInHeader bool
	isInLine   bool   // The last part of a line did not include its end.
	length     []byte // The value of this response's Content-Length.
}

// NewLenientConn wraps conn, above any TLS, for a fasthttp client. Requests must not be pipelined.
func NewLenientConn(conn net.Conn) net.Conn {
	return &lenientConn{Conn: conn, input: bufio.NewReaderSize(conn, 512)}
}

func (c *lenientConn) Write(p []byte) (int, error) {
	c.isInHeader, c.length = true, c.length[:0]
	return c.Conn.Write(p)
}

func (c *lenientConn) Read(p []byte) (int, error) {
	for c.isInHeader && (c.header.Len() == 0 || c.input.Buffered() > 0 && c.header.Len() < len(p)) {
		if err := c.copyLine(); err != nil {
			return 0, err
		}
	}
	if c.header.Len() > 0 {
		return c.header.Read(p)
	}
	return c.input.Read(p)
}

// copyLine moves one line, or one part of a long line, from input to header.
func (c *lenientConn) copyLine() error {
	line, isPartial, err := c.input.ReadLine()
	if err != nil {
		return err
	}
	isWholeLine := !c.isInLine && !isPartial
	c.isInLine, c.isInHeader = isPartial, !isWholeLine || len(line) > 0
	if name, value, _ := bytes.Cut(line, []byte(":")); isWholeLine && httpmsg.EqualFold(name, "Content-Length") {
		if len(c.length) > 0 && bytes.Equal(value, c.length) {
			return nil
		}
		c.length = append(c.length[:0], value...)
	}
	c.header.Write(line)
	if !isPartial {
		c.header.WriteString("\r\n")
	}
	return nil
}
