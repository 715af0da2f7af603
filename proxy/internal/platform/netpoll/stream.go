package netpoll

import (
	"crypto/tls"
	"net"
)

// A Stream is a Conn or a Layer on one.
type Stream interface {
	net.Conn
	// CloseWrite half-closes the stream.
	CloseWrite() error
}

// A Layer is a Stream that wraps another.
type Layer interface {
	Stream
	// NetConn returns the wrapped stream.
	NetConn() net.Conn
}

var (
	_ Stream = (*Conn)(nil)
	_ Layer  = (*tls.Conn)(nil)
)

// Unwrap returns the socket beneath all layers of stream, or nil if there is none.
func Unwrap(stream net.Conn) *Conn {
	switch stream := stream.(type) {
	case *Conn:
		return stream
	case Layer:
		return Unwrap(stream.NetConn())
	}
	return nil
}
