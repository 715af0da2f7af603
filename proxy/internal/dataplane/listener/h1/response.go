package h1

import (
	"net/http"
	"sync"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/listener/clientconn"
	"github.com/tidegate/tidegate/proxy/internal/platform/http1"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

// maxBufferedSize is how many bytes of a response are buffered until Flush or End.
const maxBufferedSize = 64 << 10

var outputPool = sync.Pool{New: func() any { return new([]byte) }}

// A framing is the way in which a response marks the end of its body.
type framing uint8

const (
	framingNoBody framing = iota
	framingContentLength
	framingChunked
	framingUntilClose
)

// A responseWriter is the exchange.ResponseWriter of a session's current request.
type responseWriter struct {
	session   *session
	out       *[]byte // The buffered bytes; nil until getOutput is called.
	framing   framing
	remaining int64 // Unwritten bytes under framingContentLength.
	err       *exchange.ProxyError

	isHEAD     bool // By the client's method, which a filter may change in the exchange.
	isLast     bool // The connection closes after this response.
	isEnded    bool
	isUpgraded bool

	sendMu sync.Mutex // The goroutine that reads the body sends 100 Continue.
}

func (w *responseWriter) reset(s *session, isLast bool) {
	*w = responseWriter{session: s, isLast: isLast, isHEAD: string(s.ex.Method) == http.MethodHead}
}

// getOutput returns the buffered bytes. The first call takes a buffer from the pool.
func (w *responseWriter) getOutput() []byte {
	if w.out == nil {
		w.out = outputPool.Get().(*[]byte)
	}
	return *w.out
}

func (w *responseWriter) releaseOutput() {
	if w.out != nil {
		*w.out = (*w.out)[:0]
		outputPool.Put(w.out)
		w.out = nil
	}
}

var continueResponse = []byte("HTTP/1.1 100 Continue\r\n\r\n")

// sendContinue sends 100 Continue, unless the final header has been written.
func (w *responseWriter) sendContinue() {
	w.sendMu.Lock()
	defer w.sendMu.Unlock()
	if wasExpected := w.session.body.expectsContinue.Swap(false); wasExpected {
		_ = w.send(continueResponse, false) // The next read or write fails too.
	}
}

// send writes p to the client. If isFinal, nothing is written to the connection afterwards.
func (w *responseWriter) send(p []byte, isFinal bool) *exchange.ProxyError {
	s := w.session
	s.Socket.SetWriteTimeout(s.Listener.Settings().StallTimeout)
	var err error
	if isFinal && !s.TLS {
		_, err = s.Socket.WriteAndCloseWrite(p)
	} else {
		_, err = s.Stream.Write(p)
	}
	if err != nil {
		return exchange.ClientDisconnected.Wrap(err)
	}
	return nil
}

func (w *responseWriter) Flush() error {
	if len(w.getOutput()) > 0 && w.err == nil {
		w.sendMu.Lock()
		w.err = w.send(*w.out, w.isEnded && w.isLast)
		w.sendMu.Unlock()
	}
	*w.out = (*w.out)[:0]
	if w.err != nil {
		return w.err
	}
	return nil
}

func (w *responseWriter) WriteInformational(header *httpmsg.ResponseHeader) error {
	if ex := w.session.ex; ex.Protocol == exchange.HTTP10 || ex.Status != 0 {
		return nil
	}
	out := appendResponseHeader(w.getOutput(), header)
	out = append(out, http1.CRLF...)
	*w.out = out
	return w.Flush()
}

// appendResponseHeader appends the status line and the end-to-end headers, without the empty line.
func appendResponseHeader(out []byte, header *httpmsg.ResponseHeader) []byte {
	return http1.AppendHeaders(http1.AppendStatusLine(out, header.Status, header.Reason), header.Headers)
}

func (w *responseWriter) WriteHeader(header *httpmsg.ResponseHeader) error {
	s := w.session
	s.ex.Status = header.Status
	out := w.selectFraming(appendResponseHeader(w.getOutput(), header), header)
	// A client that never got its 100 Continue may or may not send the body.
	wasContinueExpected := s.body.expectsContinue.Swap(false)
	w.isLast = w.isLast || wasContinueExpected || w.framing == framingUntilClose || !s.body.canDiscard() ||
		s.Listener.IsShuttingDown()
	if w.isLast {
		out = append(out, "Connection: close\r\n"...)
	} else if s.ex.Protocol == exchange.HTTP10 {
		out = append(out, "Connection: keep-alive\r\n"...)
	}
	out = append(out, http1.CRLF...)
	*w.out = out
	return nil
}

// selectFraming sets w.framing, and returns out with the framing header appended.
func (w *responseWriter) selectFraming(out []byte, header *httpmsg.ResponseHeader) []byte {
	hasLength := header.BodyLength != httpmsg.UnknownLength
	if hasLength && header.Status != http.StatusNoContent {
		out = http1.AppendContentLength(out, header.BodyLength)
	}
	switch {
	case !http1.AllowsBody(header.Status) || w.isHEAD:
		w.framing = framingNoBody
	case hasLength:
		w.framing, w.remaining = framingContentLength, header.BodyLength
	case w.session.ex.Protocol == exchange.HTTP10:
		w.framing = framingUntilClose
	default:
		w.framing = framingChunked
		out = append(out, http1.ChunkedHeader...)
	}
	return out
}

func (w *responseWriter) Write(p []byte) (int, error) {
	switch w.framing {
	case framingNoBody:
		return len(p), nil
	case framingContentLength:
		if int64(len(p)) > w.remaining {
			return 0, clientconn.ErrWrongLength
		}
		w.remaining -= int64(len(p))
	}
	for rest := p; len(rest) > 0; {
		segment := rest[:min(len(rest), maxBufferedSize)]
		if len(*w.out)+len(segment) > maxBufferedSize {
			if err := w.Flush(); err != nil {
				return len(p) - len(rest), err
			}
		}
		if w.framing == framingChunked {
			*w.out = http1.AppendChunk(*w.out, segment)
		} else {
			*w.out = append(*w.out, segment...)
		}
		w.session.ex.CountResponseWrite(len(segment))
		rest = rest[len(segment):]
	}
	return len(p), nil
}

func (w *responseWriter) End(trailers httpmsg.Headers) error {
	if w.remaining > 0 {
		return clientconn.ErrWrongLength
	}
	if w.framing == framingChunked {
		*w.out = http1.AppendLastChunk(*w.out, trailers)
	}
	w.isEnded = true
	return w.Flush()
}

// abort ends the connection in such a way that the response cannot look complete.
func (w *responseWriter) abort() {
	if w.framing != framingContentLength || w.remaining > 0 {
		_ = w.Flush() // A partial response may be of use, if the client is still connected.
	}
	w.isLast = true
	if w.framing == framingUntilClose {
		w.session.Socket.Reset()
	}
}
