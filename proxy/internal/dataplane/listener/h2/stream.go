package h2

import (
	"sync"
	"time"

	"golang.org/x/net/http2"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/listener/clientconn"
	"github.com/tidegate/tidegate/proxy/internal/platform/h2conn"
	"github.com/tidegate/tidegate/proxy/internal/platform/membudget"
	"github.com/tidegate/tidegate/proxy/internal/platform/workerpool"
)

// Memory is in bytes, as BenchmarkMemory measures it.
const (
	streamMemory    = 4 << 10  // A request without its header and its goroutine.
	goroutineMemory = 16 << 10 // A goroutine that the pipeline has not charged.
	// maxPooledBufferSize keeps one large response from pinning memory in the pool.
	maxPooledBufferSize = 2 << 10
	// unreadBodyHeadroom raises the memory ceiling for the DATA of an admitted request, so
	// that new requests are refused before a waiting one is reset.
	unreadBodyHeadroom = 0.06
)

// A stream is one request, and its exchange's Peer and ResponseWriter. It is pooled.
type stream struct {
	streamState
	wire      h2conn.Stream
	task      workerpool.Task
	stopWatch func() // The method value of wire.UnwatchAbort, allocated once.

	headerBlock []byte // The encoded response header, until it is sent.
	pendingData []byte // The start of the response body, until it is sent.
}

// streamState is the part of a stream that starts from zero for each request.
type streamState struct {
	conn         *Conn
	ex           *exchange.Exchange
	request      clientconn.Request // Nil once it is complete.
	step         clientconn.Step
	isResumed    bool // The wait for a permit has ended, so step is out of date.
	stallTimeout time.Duration
	replyMemory  membudget.Reservation // For a reply that waits for flow control.
	webSocketKey []byte                // Nil unless the request is an extended CONNECT.
	tunnel       *tunnel

	bodyState
	responseState
}

var streamPool = sync.Pool{New: func() any {
	s := new(stream)
	s.task.Runner, s.stopWatch = s, s.wire.UnwatchAbort
	return s
}}

func acquireStream(c *Conn) *stream {
	s := streamPool.Get().(*stream)
	s.conn, s.ex = c, c.client.NewExchange()
	s.stallTimeout = c.client.Listener.Settings().StallTimeout
	c.conn.Accept(&s.wire)
	return s
}

// reply completes a request on the read goroutine, which must not block. The response is
// collected in memory, and goes to a worker only if it cannot be queued at once.
func (s *stream) reply() {
	s.isCollecting = true
	err := s.request.Complete()
	s.request, s.isCollecting = nil, false
	if err != nil || !s.isEnded || s.wire.TryReply(s.getPendingMessage(true)) {
		s.finish(http2.ErrCodeInternal)
		return
	}
	s.replyMemory = s.conn.memory.NewSibling()
	if s.replyMemory.TryGrow(streamMemory + goroutineMemory + s.ex.GetHeaderMemory() + int64(cap(s.pendingData))) {
		s.submit()
	} else {
		s.finish(http2.ErrCodeEnhanceYourCalm)
	}
}

func (s *stream) submit() { s.conn.client.Workers.Submit(&s.task) }

// Wake implements exchange.Waker.
func (s *stream) Wake() {
	s.isResumed = true
	s.submit()
}

// Run implements workerpool.Runner. It runs the request until it is complete or suspended.
func (s *stream) Run() {
	defer s.recoverPanic()
	if s.request == nil {
		_ = s.End(nil) // See reply. If it fails, finish resets the stream.
		s.finish(http2.ErrCodeInternal)
		return
	}
	s.detectCompleteCall()
	if s.isResumed {
		s.step = s.request.Advance()
	}
	for ; s.step != clientconn.StepComplete; s.step = s.request.Advance() {
		if s.step == clientconn.StepRun {
			s.request.Run()
		} else if isSuspended := s.request.Suspend(s); isSuspended {
			return
		}
	}
	if err := s.request.Complete(); err != nil && s.ex.Status != 0 && s.remainingSize != 0 {
		_ = s.Flush() // The partial response may be useful, if the client is still there.
	}
	s.finish(http2.ErrCodeInternal)
}

// recoverPanic is a deferred call that resets the stream after a panic outside the pipeline,
// such as in a finisher. The stream is not recycled.
func (s *stream) recoverPanic() {
	if cause := recover(); cause != nil {
		s.conn.reportPanic(cause)
		s.wire.Close(http2.ErrCodeInternal)
	}
}

// finish ends the exchange and recycles s. It resets an incomplete response with code.
func (s *stream) finish(code http2.ErrCode) {
	if s.tunnel != nil {
		s.tunnel.detach()
	}
	s.ex.Finish()
	s.wire.Close(code)
	s.replyMemory.Release()
	s.streamState = streamState{}
	s.headerBlock, s.pendingData = resetBuffer(s.headerBlock), resetBuffer(s.pendingData)
	streamPool.Put(s)
}

func resetBuffer(buffer []byte) []byte {
	if cap(buffer) > maxPooledBufferSize {
		return nil
	}
	return buffer[:0]
}

// IsDisconnected implements exchange.Peer.
func (s *stream) IsDisconnected() bool { return s.wire.IsAborted() }

// WatchDisconnect implements exchange.Peer.
func (s *stream) WatchDisconnect(callback func()) (stop func()) {
	s.wire.WatchAbort(callback)
	return s.stopWatch
}
