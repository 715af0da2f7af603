package exchange

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"time"
)

// A BufferedBody is a request body of which some bytes may be in memory.
type BufferedBody interface {
	io.Reader
	// Buffered returns the number of bytes that can be read without waiting for the client.
	Buffered() int
}

// A ZeroCopyBody is a BufferedBody whose buffered bytes are contiguous.
type ZeroCopyBody interface {
	BufferedBody
	// Take consumes and returns the whole body, for which IsBodyInMemory must be true.
	// The bytes are valid until the exchange finishes.
	Take() []byte
}

// IsBodyInMemory reports whether all BodyLength bytes of an unread Body can be read
// without waiting for the client.
func (ex *Exchange) IsBodyInMemory() bool {
	switch body := ex.Body.(type) {
	case BufferedBody:
		return int64(body.Buffered()) == ex.BodyLength
	case *bytes.Reader, *strings.Reader:
		return true
	}
	return false
}

// ErrBodyPaused is the result of a body read that received nothing within the pause
// timeout. The body is intact and can be read again.
var ErrBodyPaused = errors.New("no request body bytes arrived within the pause timeout")

// A PauseDetector is a Peer whose body reads can time out without failing the body.
type PauseDetector interface {
	// SetPauseTimeout makes a read return ErrBodyPaused after waiting for timeout.
	// Zero disables that. It must not be called during a read. The listener's
	// stall_timeout still bounds the idle time over consecutive reads.
	SetPauseTimeout(timeout time.Duration)
}
