package h2conn

import (
	"errors"
	"fmt"

	"golang.org/x/net/http2"
)

var (
	// ErrUnprocessed means that the server did not process the request, which can therefore be
	// sent again whatever its method (RFC 9113, 8.7).
	ErrUnprocessed = errors.New("the server refused the HTTP/2 stream with GOAWAY or REFUSED_STREAM")
	// ErrInterrupted is the result of reads after Stream.InterruptRead.
	ErrInterrupted = errors.New("reading the HTTP/2 stream was interrupted")
	// ErrNoMemory is the error of a stream whose unread DATA exceeded the memory budget.
	ErrNoMemory = &StreamError{Code: http2.ErrCodeEnhanceYourCalm, Reason: "the memory budget cannot hold its unread DATA"}

	errStreamClosed = errors.New("the HTTP/2 stream is closed for sending")
	errPingTimeout  = errors.New("the peer did not acknowledge an HTTP/2 PING")
)

// newSocketError does not wrap err, so that a stream cannot mistake the socket's io.EOF or
// deadline for its own.
func newSocketError(err error) error {
	return errors.New("HTTP/2 connection closed: " + err.Error())
}

// A ConnError is a violation of the protocol by the peer that ends the connection.
type ConnError struct {
	Code   http2.ErrCode
	Reason string
}

func newConnError(code http2.ErrCode, format string, arguments ...any) error {
	return &ConnError{code, fmt.Sprintf(format, arguments...)}
}

func (e *ConnError) Error() string {
	return fmt.Sprintf("HTTP/2 connection error %v: %s", e.Code, e.Reason)
}

// A StreamError is the reason that a stream was reset.
type StreamError struct {
	Code     http2.ErrCode
	Reason   string
	IsRemote bool // The peer sent the RST_STREAM frame.
}

func newMalformedError(format string, arguments ...any) *StreamError {
	return &StreamError{Code: http2.ErrCodeProtocol, Reason: fmt.Sprintf(format, arguments...)}
}

func (e *StreamError) Error() string {
	return fmt.Sprintf("HTTP/2 stream error %v: %s", e.Code, e.Reason)
}

// A HeaderSizeError is the error of a request whose header or trailers were not sent, because
// they exceed the server's SETTINGS_MAX_HEADER_LIST_SIZE.
type HeaderSizeError struct{ Size, MaxSize int64 }

func (e *HeaderSizeError) Error() string {
	return fmt.Sprintf("header list has %d bytes, but the HTTP/2 server accepts at most %d", e.Size, e.MaxSize)
}
