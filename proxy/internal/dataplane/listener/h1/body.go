package h1

import (
	"cmp"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/listener/clientconn"
	"github.com/tidegate/tidegate/proxy/internal/platform/http1"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
	"github.com/tidegate/tidegate/proxy/internal/platform/netpoll"
)

// maxDiscardSize is the largest unread body, in bytes, that is discarded to keep its connection.
const maxDiscardSize = 256 << 10

var errBodyTruncated = exchange.BadRequest.Wrap(errors.New("connection closed before the end of the request body"))

var _ exchange.ZeroCopyBody = (*requestBody)(nil)

// A requestBody reads the body of a session's current request. One goroutine reads it,
// which need not be the one that writes the response.
type requestBody struct {
	session   *session
	length    int64 // From Content-Length, or httpmsg.UnknownLength.
	remaining int64 // Unread bytes, if the length is known.
	decoder   http1.ChunkDecoder
	chunkData []byte // Decoded bytes in session.in that Read has not returned yet.
	err       *exchange.ProxyError

	pauseTimeout  time.Duration    // See exchange.PauseDetector.
	stallDeadline monotime.Instant // That of the previous read if it paused; otherwise zero.

	// The response's goroutine uses these too.
	isComplete      atomic.Bool // The whole body has been consumed from the connection.
	hasFailed       atomic.Bool
	isInterrupted   atomic.Bool
	expectsContinue atomic.Bool // The client waits for 100 Continue.
}

// reset makes b the body of a request that has none.
func (b *requestBody) reset(s *session) {
	*b = requestBody{session: s, decoder: http1.ChunkDecoder{Trailers: b.decoder.Trailers[:0]}}
	b.isComplete.Store(true)
}

func (b *requestBody) open(length int64, expectsContinue bool) {
	b.length, b.remaining = length, length
	b.isComplete.Store(false)
	b.expectsContinue.Store(expectsContinue)
}

func (b *requestBody) Read(p []byte) (n int, err error) {
	switch {
	case b.err != nil:
		return 0, b.err
	case b.isComplete.Load():
		return 0, io.EOF
	case b.isInterrupted.Load():
		return 0, clientconn.ErrInterrupted
	case len(p) == 0:
		return 0, nil
	case b.expectsContinue.Load():
		b.session.response.sendContinue()
	}
	if b.length == httpmsg.UnknownLength {
		n, err = b.readChunked(p)
	} else {
		n, err = b.readSized(p)
	}
	b.session.ex.BytesIn += int64(n)
	return n, err
}

// Buffered returns the unread length of a body with a Content-Length that has arrived
// completely, and otherwise zero.
func (b *requestBody) Buffered() int {
	if b.length == httpmsg.UnknownLength || int64(b.session.in.Len()) < b.remaining || b.expectsContinue.Load() {
		return 0
	}
	return int(b.remaining)
}

// Take implements exchange.ZeroCopyBody.
func (b *requestBody) Take() []byte {
	data := b.session.in.Consume(int(b.remaining))
	b.session.ex.BytesIn += b.remaining
	b.remaining = 0
	b.isComplete.Store(true)
	return data
}

func (b *requestBody) readSized(p []byte) (n int, err error) {
	p = p[:min(int64(len(p)), b.remaining)]
	if in := &b.session.in; in.Len() > 0 {
		n = copy(p, in.Consume(min(in.Len(), len(p))))
	} else {
		n, err = b.readStream(p)
	}
	b.remaining -= int64(n)
	if b.remaining == 0 {
		b.isComplete.Store(true)
	}
	return n, err
}

// readChunked returns all the data that has arrived, and blocks only if there is none.
func (b *requestBody) readChunked(p []byte) (n int, err error) {
	in := &b.session.in
	for {
		copied := copy(p[n:], b.chunkData)
		n += copied
		b.chunkData = b.chunkData[copied:]
		if len(b.chunkData) > 0 {
			return n, nil
		}
		var consumed int
		b.chunkData, consumed, err = b.decoder.Next(in.Bytes())
		in.Consume(consumed)
		switch {
		case err == nil:
		case errors.Is(err, io.EOF):
			b.session.ex.Trailers = b.decoder.Trailers
			b.isComplete.Store(true)
			return n, io.EOF
		case !errors.Is(err, http1.ErrIncomplete):
			return 0, b.fail(newSyntaxError(err.Error()))
		case n > 0:
			return n, nil
		default:
			if err := in.Fill((*streamReader)(b)); err != nil {
				return 0, err
			}
		}
	}
}

// A streamReader is an io.Reader for requestBody.readStream.
type streamReader requestBody

func (r *streamReader) Read(p []byte) (int, error) { return (*requestBody)(r).readStream(p) }

// readStream reads from the connection under stall_timeout and the pause timeout.
func (b *requestBody) readStream(p []byte) (int, error) {
	s, now := b.session, monotime.Now()
	stallDeadline := cmp.Or(b.stallDeadline, now.Add(s.Listener.Settings().StallTimeout))
	b.stallDeadline = 0
	deadline := stallDeadline
	if b.pauseTimeout > 0 {
		deadline = min(deadline, now.Add(b.pauseTimeout))
	}
	// The deadline is set before the check, so that it cannot undo an interruption.
	s.Socket.SetReadInstant(deadline)
	if b.isInterrupted.Load() {
		return 0, clientconn.ErrInterrupted
	}
	n, err := s.Stream.Read(p)
	switch {
	case n > 0:
		return n, nil
	case b.isInterrupted.Load():
		return 0, clientconn.ErrInterrupted
	case isTimeout(err) && deadline < stallDeadline:
		b.stallDeadline = stallDeadline
		return 0, exchange.ErrBodyPaused
	case isTimeout(err):
		return 0, b.fail(clientconn.ErrStalled)
	}
	return 0, b.fail(errBodyTruncated)
}

// fail makes err the result of all later reads, and returns it.
func (b *requestBody) fail(err *exchange.ProxyError) error {
	b.err = err
	b.hasFailed.Store(true)
	return err
}

func (b *requestBody) interrupt() {
	if !b.isComplete.Load() {
		b.isInterrupted.Store(true)
		b.session.Socket.SetReadInstant(netpoll.ExpiredDeadline)
	}
}

// canDiscard reports whether the connection can serve another request, however much of
// the body is read from now on.
func (b *requestBody) canDiscard() bool {
	return b.isComplete.Load() || !b.hasFailed.Load() && b.length != httpmsg.UnknownLength && b.length <= maxDiscardSize
}

// discard consumes the rest of a body for which canDiscard was true, after its exchange has finished.
func (b *requestBody) discard() error {
	if b.isComplete.Load() {
		return nil
	}
	if b.err != nil {
		return b.err
	}
	s := b.session
	defer s.endSlowRead()
	b.isInterrupted.Store(false)
	for {
		discarded := s.in.Consume(int(min(int64(s.in.Len()), b.remaining)))
		b.remaining -= int64(len(discarded))
		if b.remaining == 0 {
			return nil
		}
		if err := s.fillSlowly((*streamReader)(b)); err != nil {
			return err
		}
	}
}
