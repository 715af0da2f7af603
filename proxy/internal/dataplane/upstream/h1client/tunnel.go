package h1client

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/upstream/transport"
	"github.com/tidegate/tidegate/proxy/internal/platform/membudget"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
	"github.com/tidegate/tidegate/proxy/internal/platform/netpoll"
)

const (
	// halfOpenTimeout is how long one direction of a tunnel may be silent once the
	// other has ended.
	halfOpenTimeout = 30 * time.Second
	// A direction whose reads are less than activeInterval apart keeps its goroutine
	// and its buffer between them.
	activeInterval = 100 * time.Millisecond

	tunnelBufferSize = 4 << 10
	copierMemory     = tunnelBufferSize + 8<<10 // With the stack, in bytes.
)

var tunnelBuffers = sync.Pool{New: func() any { return new([tunnelBufferSize]byte) }}

// A tunnelEnd is a stream, which may be TLS, and the socket beneath it.
type tunnelEnd struct {
	stream net.Conn
	socket tunnelSocket
}

// A tunnel is the state that its two directions share.
type tunnel struct {
	running     sync.WaitGroup
	panicReport atomic.Pointer[string] // The value and the stack of a panic in a copier.
}

// A copier is one direction of a tunnel. It has a goroutine and a buffer only while
// bytes flow, and is parked on the poller in between.
type copier struct {
	source, destination tunnelEnd
	opposite            *copier
	tunnel              *tunnel
	memory              membudget.Reservation

	lastReadAt monotime.Instant
	byteCount  int64
	isHalfOpen atomic.Bool // The opposite direction has ended.
	isFinished atomic.Bool
}

// copyTunnel copies in both directions until both have ended or one has failed. buffered is data that has
// already been read from the server. A copier's panic is raised again here, where the listener recovers it.
func copyTunnel(ex *exchange.Exchange, client, server tunnelEnd, buffered []byte) {
	shared := new(tunnel)
	upload := &copier{source: client, destination: server, tunnel: shared, memory: ex.Memory.NewSibling()}
	download := &copier{source: server, destination: client, tunnel: shared, memory: ex.Memory.NewSibling()}
	upload.opposite, download.opposite = download, upload
	shared.running.Add(2)
	upload.Wake()
	go download.run(buffered)
	shared.running.Wait()
	if report := shared.panicReport.Load(); report != nil {
		panic(*report)
	}
	ex.BytesIn += upload.byteCount
	ex.BytesOut += download.byteCount
}

// Wake implements netpoll.IdleHandler.
func (c *copier) Wake() { go c.run(nil) }

// Expire implements netpoll.IdleHandler.
func (c *copier) Expire() {
	defer c.recoverPanic()
	c.finish(os.ErrDeadlineExceeded)
}

// recoverPanic must be deferred on each of a copier's goroutines. It aborts the tunnel instead of the process.
func (c *copier) recoverPanic() {
	if cause := recover(); cause != nil {
		c.tunnel.panicReport.Store(new(fmt.Sprintf("%v\n\n%s", cause, debug.Stack())))
		c.finish(net.ErrClosed)
	}
}

// run writes buffered, copies until the source is silent, and parks the copier.
func (c *copier) run(buffered []byte) {
	defer c.recoverPanic()
	err := c.write(buffered)
	if err == nil {
		err = c.copyAvailable()
	}
	if err != nil {
		c.finish(err)
		return
	}
	c.source.socket.Park(0, c)
	c.setHalfOpenReadDeadline()
}

// setHalfOpenReadDeadline starts halfOpenTimeout for a parked copier whose opposite has ended.
func (c *copier) setHalfOpenReadDeadline() {
	if c.isHalfOpen.Load() {
		c.source.socket.ShortenIdleDeadline(monotime.Now().Add(halfOpenTimeout), c)
	}
}

// copyAvailable copies until the source is silent, and then returns nil. It changes to
// a large buffer when a read fills the small one and the memory budget allows.
func (c *copier) copyAvailable() error {
	c.memory.Grow(copierMemory)
	defer c.memory.Release()
	small := tunnelBuffers.Get().(*[tunnelBufferSize]byte)
	defer tunnelBuffers.Put(small)

	buffer := small[:]
	c.source.socket.SetReadInstant(netpoll.ExpiredDeadline)
	for {
		n, readErr := c.source.stream.Read(buffer)
		if err := c.write(buffer[:n]); err != nil {
			return err
		}
		if errors.Is(readErr, os.ErrDeadlineExceeded) {
			return nil
		} else if readErr != nil {
			return readErr
		}
		if n == len(buffer) && n < largeBufferSize && c.memory.TryGrow(largeBufferSize) {
			large := largeBuffers.Get().(*[largeBufferSize]byte)
			defer largeBuffers.Put(large)
			buffer = large[:]
		}
		now := monotime.Now()
		if now.Sub(c.lastReadAt) < activeInterval {
			c.source.socket.SetReadInstant(now.Add(activeInterval))
		}
		c.lastReadAt = now
	}
}

func (c *copier) write(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	c.setHalfOpenWriteDeadline()
	n, err := c.destination.stream.Write(data)
	c.byteCount += int64(n)
	return err
}

// setHalfOpenWriteDeadline bounds the writes of a copier whose opposite has ended.
func (c *copier) setHalfOpenWriteDeadline() {
	if c.isHalfOpen.Load() {
		c.destination.socket.SetWriteInstant(monotime.Now().Add(halfOpenTimeout))
	}
}

// finish ends this direction, and forwards io.EOF as a half-close. Any other
// error closes both sockets, which also ends the opposite direction.
func (c *copier) finish(err error) {
	if transport.IsEOF(err) {
		err = closeWrite(c.destination.stream)
	}
	if err == nil {
		c.opposite.isHalfOpen.Store(true)
		c.opposite.setHalfOpenReadDeadline()
		c.opposite.setHalfOpenWriteDeadline()
	} else {
		_, _ = c.source.socket.Close(), c.destination.socket.Close() // Either may be closed already.
	}
	if wasFinished := c.isFinished.Swap(true); !wasFinished { // A panic after Park leads to a second call.
		c.tunnel.running.Done()
	}
}
