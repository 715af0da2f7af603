package h2conn

import (
	"bytes"
	"encoding/binary"
	"runtime"

	"golang.org/x/net/http2"

	"github.com/tidegate/tidegate/proxy/internal/platform/membudget"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

const (
	// Streams wait while the output buffer holds maxOutputSize bytes.
	maxOutputSize = 60 << 10
	// The read goroutine waits while the buffer holds maxReplySize bytes of its own replies,
	// so a peer that does not read cannot make them accumulate.
	maxReplySize = 14 << 10
	// After maxUnansweredSize bytes without any input, the socket's buffer may be full.
	maxUnansweredSize = 64 << 10
)

// outputState is the part of a Conn that sends. Conn.mu guards it.
type outputState struct {
	output          buffer
	outputMemory    membudget.Reservation
	isFlushing      bool                 // Some goroutine is responsible for writing the output.
	hasWriteFailed  bool                 // A frame may have been cut short, so nothing more may be written.
	replySize       int                  // See maxReplySize.
	unansweredSize  int                  // See maxUnansweredSize.
	blockedStreams  map[*Stream]struct{} // They wait for the connection's window or for buffer space.
	drainOutputFunc func()               // Conn.drainOutput, so that a go statement allocates no closure.
}

// outputWriter is the framer's destination.
type outputWriter struct{ conn *Conn }

func (w outputWriter) Write(frame []byte) (int, error) {
	w.conn.appendOutput(frame)
	return len(frame), nil
}

func (c *Conn) appendOutput(data []byte) {
	if c.err == nil {
		c.output.reserve(len(data), &c.outputMemory)
		c.output.data = append(c.output.data, data...)
	}
}

// appendFrame appends a frame. The framer would copy payload twice, and keep a buffer of its size.
func (c *Conn) appendFrame(frameType http2.FrameType, flags http2.Flags, streamID uint32, payload []byte) {
	c.output.reserve(frameHeaderSize+len(payload), &c.outputMemory)
	data := binary.BigEndian.AppendUint32(c.output.data, uint32(len(payload))<<8|uint32(frameType))
	data = binary.BigEndian.AppendUint32(append(data, byte(flags)), streamID)
	data = append(data, payload...)
	c.output.data = data
	c.overhead.refill(overheadPerSentFrame)
}

func (c *Conn) appendHeaderBlock(streamID uint32, block []byte, endsStream bool) {
	// The block is compressed into the output's spare capacity, at the offset that it has in a single frame.
	c.output.reserve(frameHeaderSize+maxSizeUpdateLength+len(block), &c.outputMemory)
	payloadOffset := len(c.output.data) + frameHeaderSize
	block = c.compressor.appendBlock(c.output.data[payloadOffset:payloadOffset], block)
	if len(block) > maxFrameSize {
		block = bytes.Clone(block) // The headers of CONTINUATION frames would overwrite it.
	}

	frameType, flags := http2.FrameHeaders, http2.Flags(0)
	if endsStream {
		flags = http2.FlagHeadersEndStream
	}
	for len(block) > maxFrameSize {
		c.appendFrame(frameType, flags, streamID, block[:maxFrameSize])
		frameType, flags, block = http2.FrameContinuation, 0, block[maxFrameSize:]
	}
	c.appendFrame(frameType, flags|http2.FlagHeadersEndHeaders, streamID, block)
}

func (c *Conn) appendReset(streamID uint32, code http2.ErrCode) {
	c.lastResetID = max(c.lastResetID, streamID)
	_ = c.framer.WriteRSTStream(streamID, code)
}

type flushMode uint8

const (
	flushInBackground flushMode = iota // On a temporary goroutine, for a caller that must not block.
	flushNow
	flushAfterYield // Runnable streams first add their frames, and share one system call.
)

// flush has the output written, unless a write is in progress, whose goroutine then does it.
// The caller holds mu, which flush releases during a write. A caller writes one batch at
// most, so that a busy stream cannot detain another's goroutine.
func (c *Conn) flush(mode flushMode) {
	if c.isFlushing || c.output.len() == 0 {
		return
	}
	c.isFlushing = true
	if mode != flushInBackground && c.unansweredSize < maxUnansweredSize {
		if mode == flushAfterYield && c.ownedCount > 1 {
			c.mu.Unlock()
			runtime.Gosched()
			c.mu.Lock()
		}
		c.writeBatch()
	}
	if c.output.len() > 0 {
		go c.drainOutputFunc()
	} else {
		c.endFlush()
	}
}

func (c *Conn) drainOutput() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.output.len() > 0 {
		c.writeBatch()
	}
	c.endFlush()
}

func (c *Conn) endFlush() {
	c.isFlushing = false
	c.changed.Broadcast()
	c.closeIfDrained()
}

// writeBatch writes the whole buffer with mu released, while streams fill a new one.
func (c *Conn) writeBatch() {
	if c.hasWriteFailed {
		c.output.release(&c.outputMemory)
		return
	}
	batch := c.output
	c.output, c.replySize = buffer{}, 0
	c.unansweredSize += batch.len()
	c.wakeBlockedStreams()
	c.changed.Broadcast()
	c.mu.Unlock()
	_ = c.netConn.SetWriteDeadline(monotime.Now().Add(c.options.WriteTimeout).Time()) // If it fails, so does Write.
	_, err := c.netConn.Write(batch.data)
	c.mu.Lock()
	batch.release(&c.outputMemory)
	if err != nil {
		c.handleWriteError(err)
	}
}

// handleWriteError leaves a client's read goroutine time to find a GOAWAY or responses that
// the server sent before it closed. They tell which requests can be sent again.
func (c *Conn) handleWriteError(err error) {
	c.hasWriteFailed = true
	if c.isServer() {
		c.fail(newSocketError(err))
		c.state = stateClosing
		c.setCloseTimer(0, c.closeSocket)
	} else if c.state != stateClosing {
		c.scheduleClose()
	}
}

func (c *Conn) wakeBlockedStreams() {
	if len(c.blockedStreams) > 0 {
		for s := range c.blockedStreams {
			s.writeWaiter.wake()
		}
		clear(c.blockedStreams)
	}
}

// flushReplies is flush for the read goroutine, which then waits until its replies are within
// maxReplySize. It writes only while no stream expects input: two peers that both stop reading
// in order to write would deadlock once their socket buffers were full.
func (c *Conn) flushReplies() {
	if c.receivingCount == 0 {
		c.flush(flushNow)
	} else {
		c.flush(flushInBackground)
	}
	for c.replySize >= maxReplySize && c.output.len() > 0 && c.err == nil {
		c.changed.Wait()
	}
}

// socketReader is the source of Conn.reader, which calls it when its frames are used up.
type socketReader struct{ conn *Conn }

func (r socketReader) Read(p []byte) (int, error) {
	c := r.conn
	if c.isServer() {
		c.handler.HandleBatchEnd()
	}
	c.mu.Lock()
	c.unansweredSize, c.keepAlive = 0, keepAliveState{}
	c.readCount++
	c.flushReplies()
	c.mu.Unlock()
	return c.netConn.Read(p)
}
