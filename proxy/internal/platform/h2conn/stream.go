package h2conn

import (
	"sync"
	"sync/atomic"

	"golang.org/x/net/http2"

	"github.com/tidegate/tidegate/proxy/internal/platform/membudget"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// A Stream is one request and its response. Its owner provides the memory: Conn.Accept or
// Conn.TryOpen binds a zero or closed Stream, and the owner must then call Close. One
// goroutine may read while another sends.
type Stream struct {
	streamState
	response Header
	trailers []Field

	readWaiter, writeWaiter waiter
	isAborted               atomic.Bool
	runningCallback         sync.WaitGroup
}

// streamState is the part of a Stream that starts from zero for each request.
type streamState struct {
	conn     *Conn
	id       uint32
	openedAt monotime.Instant
	err      error  // Why the stream was aborted.
	onAbort  func() // See WatchAbort.

	initialReadCount uint32 // Conn.readCount at openedAt.

	sendWindow    int64
	hasSentHeader bool // The request's or the final response's.
	isLocalEnded  bool

	isHead            bool
	interim           []*Header
	hasFinalHeader    bool // The request's or the final response's has arrived.
	isRemoteEnded     bool
	isReadInterrupted bool
	input             buffer
	memory            membudget.Reservation // For input and trailers.
	remainingSize     int64                 // By Content-Length, or httpmsg.UnknownLength.
	receiveWindow     int
	consumedSize      int // Since the last WINDOW_UPDATE.
}

func (s *Stream) init() {
	if s.readWaiter.wakeCh == nil {
		s.readWaiter.wakeCh, s.writeWaiter.wakeCh = make(chan struct{}, 1), make(chan struct{}, 1)
	}
	s.isAborted.Store(false)
}

// SetMemory replaces the empty reservation for buffered DATA. A handler may call it during
// HandleRequest. The first Read raises its ceiling to the whole budget.
func (s *Stream) SetMemory(memory membudget.Reservation) { s.memory = memory }

// IsAborted reports whether the stream was reset or its connection failed. It takes no lock.
func (s *Stream) IsAborted() bool { return s.isAborted.Load() }

// WatchAbort has callback called once, on a new goroutine, if the stream is or becomes
// aborted before UnwatchAbort.
func (s *Stream) WatchAbort(callback func()) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if s.err != nil {
		s.runningCallback.Go(callback)
	} else {
		s.onAbort = callback
	}
}

// UnwatchAbort removes the callback. When it returns, the callback is not running.
func (s *Stream) UnwatchAbort() {
	s.conn.mu.Lock()
	s.onAbort = nil
	s.conn.mu.Unlock()
	s.runningCallback.Wait()
}

// Reset aborts the stream unless it is complete, which ends pending reads and sends. Any
// goroutine may call it before Close.
func (s *Stream) Reset(code http2.ErrCode) {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.isOpen() {
		s.reset(code)
		c.flush(flushInBackground)
	}
}

// Close releases the stream, which may then be bound again. No other call may be in progress.
// An incomplete stream is reset with code, or with NO_ERROR if only the rest of the request
// is missing (RFC 9113, 8.1).
func (s *Stream) Close(code http2.ErrCode) {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.isOpen() {
		s.reset(code)
		c.flush(flushInBackground)
	}
	s.input.release(&s.memory)
	s.memory.Release()
	s.response.reset()
	s.streamState, s.trailers = streamState{}, resetFields(s.trailers)
	delete(c.blockedStreams, s)
	c.ownedCount--
	if c.ownedCount == 0 {
		c.idleSince = monotime.Now()
		c.changed.Broadcast()
	}
}

// The methods below need Conn.mu.

func (s *Stream) isOpen() bool { return s.err == nil && (!s.isLocalEnded || !s.isRemoteEnded) }

var errResetLocally = &StreamError{Code: http2.ErrCodeCancel, Reason: "reset by this side"}

func (s *Stream) reset(code http2.ErrCode) {
	if s.isLocalEnded && s.conn.isServer() {
		code = http2.ErrCodeNo
	}
	s.conn.appendReset(s.id, code)
	s.conn.probeIfSilent(s)
	s.abort(errResetLocally)
}

// abort closes an open stream with err. What has been received stays readable.
func (s *Stream) abort(err error) {
	if !s.isRemoteEnded {
		s.conn.receivingCount--
	}
	s.err = err
	s.isAborted.Store(true)
	s.readWaiter.wake()
	s.writeWaiter.wake()
	if s.onAbort != nil {
		s.runningCallback.Go(s.onAbort)
	}
	delete(s.conn.streams, s.id)
	s.conn.closeIfDrained()
}

func (s *Stream) endRemote() {
	s.isRemoteEnded = true
	s.conn.receivingCount--
	s.readWaiter.wake()
	s.removeIfComplete()
}

func (s *Stream) removeIfComplete() {
	if s.isLocalEnded && s.isRemoteEnded {
		delete(s.conn.streams, s.id)
		s.conn.closeIfDrained()
	}
}
