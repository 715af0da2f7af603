// Package h1 is the HTTP/1 server. It calls fasthttp's request header parser, but reads
// bodies and writes responses itself: fasthttp's server sends 100 Continue before the
// verdict, reports a truncated body as complete, and changes the order and case of headers.
package h1

import (
	"errors"
	"io"
	"os"
	"sync"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/listener/clientconn"
	"github.com/tidegate/tidegate/proxy/internal/platform/http1"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
	"github.com/tidegate/tidegate/proxy/internal/platform/readbuf"
)

// Memory charges, in bytes, as BenchmarkMemory measures them.
const (
	requestMemory   = 2560     // A request's pooled objects, without its header and read buffer.
	tunnelMemory    = 6 << 10  // The goroutine of an upgraded connection.
	goroutineMemory = 16 << 10 // A goroutine that is blocked on its client between requests.
)

// A State is the reason for which Conn.Serve has returned.
type State uint8

const (
	// StateClosing means that the connection must be closed.
	StateClosing State = iota
	// StateLingering means the same, but the client may still be sending.
	StateLingering
	// StateIdle means that Serve must be called again when the socket is readable.
	StateIdle
	// StateSuspended means that a request waits for a permit. Serve must be called again
	// when the waker has been called, which may have happened already.
	StateSuspended
	// StateHTTP2 means that the client has sent the HTTP/2 preface, which its Stream returns again.
	StateHTTP2
)

// A Conn is the HTTP/1 state of a connection. The zero value is a new connection.
type Conn struct {
	session *session // Nil between calls of Serve, unless a request is suspended.
}

// A session is the pooled state of a connection while it has requests. An idle
// connection has no session, and thus no buffer.
type session struct {
	*clientconn.Conn
	in readbuf.Buffer

	ex       *exchange.Exchange // Nil between requests, as is request.
	request  clientconn.Request
	hop      http1.Hop
	body     requestBody
	response responseWriter

	servedAt       monotime.Instant // When the last response ended; zero if the session has had none.
	slowReadMemory int64            // See fillSlowly.
	stopWatching   func()           // The method value of unwatchDisconnect, allocated once.
}

var sessionPool = sync.Pool{New: func() any {
	s := new(session)
	s.stopWatching = s.unwatchDisconnect
	return s
}}

// Serve serves the requests that the client has sent, until the connection is idle, must
// be closed, or has a request that waits for a permit. servedAt is when the last response
// ended, or zero if this call has sent none.
func (c *Conn) Serve(client *clientconn.Conn, waker exchange.Waker) (state State, servedAt monotime.Instant) {
	if c.session == nil {
		c.session = sessionPool.Get().(*session)
		c.session.Conn = client
	}
	s := c.session
	state = s.serveRequests(waker)
	if state == StateSuspended {
		return state, 0 // c may belong to another goroutine already.
	}
	servedAt = s.servedAt
	s.in.Release()
	s.Conn, s.servedAt, c.session = nil, 0, nil
	sessionPool.Put(s)
	return state, servedAt
}

func (s *session) serveRequests(waker exchange.Waker) State {
	for {
		if s.request == nil {
			switch err := s.readRequest(); {
			case err == nil:
			case errors.Is(err, errIdle):
				return StateIdle
			case errors.Is(err, errHTTP2Preface):
				s.Stream = clientconn.Unread(s.Stream, s.in.Bytes())
				return StateHTTP2
			default:
				return StateClosing
			}
		}
		for step := s.request.Advance(); step != clientconn.StepComplete; step = s.request.Advance() {
			if step == clientconn.StepRun {
				s.request.Run()
			} else if s.request.Suspend(waker) {
				return StateSuspended
			}
		}
		if state := s.completeRequest(); state != StateIdle {
			return state
		}
	}
}

// completeRequest ends the current exchange. It returns StateIdle if another request may follow.
func (s *session) completeRequest() State {
	w := &s.response
	if err := s.request.Complete(); err != nil || !w.isEnded {
		w.abort()
	}
	w.releaseOutput()
	s.Served, s.servedAt = true, s.ex.Finish()
	s.ex, s.request = nil, nil

	switch {
	case w.isUpgraded:
		return StateClosing
	case w.isLast && s.body.isComplete.Load() && s.in.Len() == 0:
		return StateClosing
	case w.isLast || s.body.discard() != nil:
		return StateLingering
	}
	return StateIdle
}

var errNoMemory = errors.New("the memory budget cannot hold a blocked read")

// fillSlowly reads into s.in between requests, and may block. Until endSlowRead the
// connection is charged for its goroutine and buffer, and may be reclaimed under pressure.
func (s *session) fillSlowly(source io.Reader) error {
	s.in.Reserve() // It selects the buffer's capacity.
	if growth := s.getSlowReadGrowth(); growth > 0 {
		if !s.Memory.TryGrow(growth) {
			return errNoMemory
		}
		s.slowReadMemory += growth
		s.SlowSince.CompareAndSwap(0, int64(monotime.Now()))
	}
	return s.in.Fill(source)
}

// getSlowReadGrowth returns the bytes that fillSlowly has yet to reserve.
func (s *session) getSlowReadGrowth() int64 {
	return goroutineMemory + int64(s.in.Cap()) - s.slowReadMemory
}

func (s *session) endSlowRead() {
	s.SlowSince.Store(0)
	s.Memory.Grow(-s.slowReadMemory)
	s.slowReadMemory = 0
}

func isTimeout(err error) bool { return errors.Is(err, os.ErrDeadlineExceeded) }
