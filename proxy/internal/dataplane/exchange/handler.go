package exchange

import (
	"errors"
	"io"
	"net"

	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

// A Handler responds to an exchange: an upstream, a queue, a fixed response.
//
// Serve returns nil after it has ended the response. Otherwise it returns ErrRefused or a
// *ProxyError, and the pipeline sends an error response or, if a header has been sent
// already, has the response aborted so that it cannot look complete.
type Handler interface {
	Serve(*Exchange, ResponseWriter) error
}

// A Filter is a gate that wraps the rest of its route, so that it can read the
// body, pause, respond by itself or change the response. It calls next at most
// once, on the goroutine that called it.
type Filter interface {
	Filter(ex *Exchange, w ResponseWriter, next Handler) error
}

// ErrRefused makes the pipeline respond according to Exchange.Verdict.
var ErrRefused = errors.New("refused")

// Refuse records the verdict and returns ErrRefused, for a handler or filter
// that has written nothing.
func (ex *Exchange) Refuse(v Verdict) error {
	ex.Verdict = v
	return ErrRefused
}

// A ResponseWriter sends a response in the client's protocol, and owns its framing.
// It copies what it is given, and buffers until Flush or End so that a small
// response costs one write. It must not be shared between goroutines, but may
// be used while another reads the request's body. Its errors are *ProxyError.
type ResponseWriter interface {
	// WriteInformational sends a 1xx response at once, if the client's protocol allows it.
	WriteInformational(*httpmsg.ResponseHeader) error
	// WriteHeader starts the final response.
	WriteHeader(*httpmsg.ResponseHeader) error
	// Write adds to the body. It discards what a response to HEAD, or one whose
	// status allows no body, is given.
	io.Writer
	// Flush sends what has been buffered.
	Flush() error
	// End completes the response.
	End(trailers httpmsg.Headers) error
}

// An Upgrader is a ResponseWriter that can switch protocols.
type Upgrader interface {
	// Upgrade sends the 101 response with the new protocol's name, and returns the client's
	// connection without deadlines. Its reads start with any bytes that were read ahead.
	// The handler may use it until the handler returns.
	Upgrade(header *httpmsg.ResponseHeader, protocol []byte) (net.Conn, error)
}

// A Splicer is a ResponseWriter that can move a body of known length between sockets in the kernel.
type Splicer interface {
	// Splice flushes, then sends as much of the body as src has, up to n bytes. It
	// returns errors.ErrUnsupported, having read nothing, if they need copying. An
	// error that is not a *ProxyError is that of reading src.
	Splice(src net.Conn, n int64) (written int64, err error)
}

// A Peer is the client of an exchange.
type Peer interface {
	// IsDisconnected reports whether the client has disconnected. It may cost a system call.
	IsDisconnected() bool
	// WatchDisconnect calls onDisconnect once, on another goroutine, if the client
	// disconnects before stop is called. onDisconnect must not block. stop waits for a
	// running onDisconnect, so it must not be called under a lock that onDisconnect takes.
	// An exchange has one watch at a time.
	WatchDisconnect(onDisconnect func()) (stop func())
	// InterruptBody makes pending and later reads of the body fail, for a handler that
	// has its response while another goroutine is still uploading.
	InterruptBody()
}

// A Connection identifies a client's connection across its requests, by ==. It
// may be kept after the exchange has finished.
type Connection interface {
	// IsDisconnected reports whether the connection has closed. Any goroutine may call it.
	IsDisconnected() bool
	// LocalAddr returns the address that the client connected to. It costs a system call.
	LocalAddr() net.Addr
}
