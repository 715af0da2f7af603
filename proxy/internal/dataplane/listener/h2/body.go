package h2

import (
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/listener/clientconn"
	"github.com/tidegate/tidegate/proxy/internal/platform/h2conn"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// A body is the reading side of a stream, which may have a goroutine of its own.
type body stream

type bodyState struct {
	isGRPC        bool // A gRPC stream may be silent for any time.
	needsContinue bool // The client waits for 100 Continue.
	pauseTimeout  time.Duration
	stallDeadline monotime.Instant // Kept over reads that return exchange.ErrBodyPaused; otherwise zero.
}

var continueBlock = h2conn.AppendStatus(nil, http.StatusContinue)

func (b *body) Read(p []byte) (int, error) {
	if b.needsContinue {
		b.needsContinue = false
		_ = b.wire.SendInterim(continueBlock) // If it fails, so does the read.
	}
	now := monotime.Now()
	if b.stallDeadline == 0 && !b.isGRPC {
		b.stallDeadline = now.Add(b.stallTimeout)
	}
	deadline := b.stallDeadline
	if pauseDeadline := now.Add(b.pauseTimeout); b.pauseTimeout > 0 && (deadline == 0 || pauseDeadline < deadline) {
		deadline = pauseDeadline
	}
	size, err := b.wire.Read(p, deadline)
	if deadline != b.stallDeadline && errors.Is(err, os.ErrDeadlineExceeded) {
		return 0, exchange.ErrBodyPaused
	}
	b.stallDeadline = 0
	b.ex.BytesIn += int64(size)
	if errors.Is(err, io.EOF) {
		b.ex.Trailers, _ = h2conn.CopyEndToEnd(nil, nil, b.wire.Trailers()) // The arena belongs to another goroutine.
	} else if err != nil {
		return size, translateReadError(err)
	}
	return size, err
}

func translateReadError(err error) error {
	streamErr, isReset := errors.AsType[*h2conn.StreamError](err)
	switch {
	case errors.Is(err, h2conn.ErrInterrupted):
		return clientconn.ErrInterrupted
	case errors.Is(err, os.ErrDeadlineExceeded):
		return clientconn.ErrStalled
	case errors.Is(err, h2conn.ErrNoMemory):
		return exchange.Internal.Wrap(err)
	case isReset && !streamErr.IsRemote:
		return exchange.BadRequest.Wrap(err)
	}
	return exchange.ClientDisconnected.Wrap(err)
}

// Buffered implements exchange.BufferedBody. It returns zero until the stream has ended, since
// the last read waits for that.
func (b *body) Buffered() int {
	if input := b.wire.GetInput(); input.IsComplete {
		return input.Size
	}
	return 0
}

// detectCompleteCall gives a gRPC request that has fully arrived its length, which gRPC does not
// send. A unary call is then forwarded without a goroutine for its body.
func (s *stream) detectCompleteCall() {
	if s.isGRPC && s.ex.BytesIn == 0 && s.ex.Body == (*body)(s) {
		if input := s.wire.GetInput(); input.IsComplete && !input.HasTrailers {
			s.ex.BodyLength = int64(input.Size)
		}
	}
}

// InterruptBody implements exchange.Peer.
func (s *stream) InterruptBody() { s.wire.InterruptRead() }

// SetPauseTimeout implements exchange.PauseDetector.
func (s *stream) SetPauseTimeout(timeout time.Duration) { s.pauseTimeout = timeout }
