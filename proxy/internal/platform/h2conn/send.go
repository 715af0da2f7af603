package h2conn

import (
	"time"

	"golang.org/x/net/http2"

	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// A Message is any consecutive part of a request or a final response. Empty members are not sent.
// Header blocks must come from this package's Append functions.
type Message struct {
	Header     []byte // An encoded header block.
	Data       []byte
	Trailers   []byte // An encoded header block. It needs EndsStream.
	EndsStream bool
	HasMore    bool // Another Send follows shortly, so this one need not flush.
}

// Send queues message and flushes the connection. It returns os.ErrDeadlineExceeded if flow
// control or a full buffer delays it for timeout (zero for no limit). It removes from message
// what it has queued, so it can be called again after a timeout.
func (s *Stream) Send(message *Message, timeout time.Duration) error {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.checkListSize(message.Trailers); err != nil && s.isOpen() {
		c.appendReset(s.id, http2.ErrCodeCancel)
		s.abort(err)
		c.flush(flushInBackground)
	}
	var deadline monotime.Instant
	for {
		if err := s.checkSendable(message); err != nil {
			return err
		}
		if room := maxOutputSize - c.output.len(); room > 0 && s.appendMessage(message, room) {
			if !message.HasMore {
				c.flush(flushAfterYield)
			}
			return nil
		}
		if s.sendWindow > 0 || c.output.len() >= maxOutputSize {
			c.blockedStreams[s] = struct{}{}
		}
		if deadline == 0 && timeout > 0 {
			deadline = monotime.Now().Add(timeout)
		}
		c.flush(flushNow) // A wake-up during the write stays pending.
		if err := s.writeWaiter.wait(&c.mu, deadline); err != nil {
			return err
		}
	}
}

// TryReply is Send for Handler.HandleRequest, whose replies are flushed together. It returns
// false, having queued nothing, if message is large or flow control would delay it.
func (s *Stream) TryReply(message Message) bool {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	size := len(message.Header) + len(message.Data) + len(message.Trailers)
	if s.checkSendable(&message) != nil || size > maxReplySize || int64(len(message.Data)) > s.getSendWindow() {
		return false
	}
	previousSize := c.output.len()
	s.appendMessage(&message, size)
	if s.isLocalEnded && s.isOpen() {
		s.reset(http2.ErrCodeNo) // Close would do it, but would start a goroutine to flush.
	}
	c.replySize += c.output.len() - previousSize
	return true
}

// SendInterim sends an encoded 1xx response, unless the final response has begun or the
// buffer is full. It may be called while another goroutine is in Send.
func (s *Stream) SendInterim(header []byte) error {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.err == nil && !s.hasSentHeader && c.output.len() < 2*maxOutputSize {
		c.appendHeaderBlock(s.id, header, false)
		c.flush(flushNow)
	}
	return s.err
}

// The methods below need Conn.mu.

// checkListSize returns a *HeaderSizeError if block exceeds the server's limit. Servers may
// respond to such a block by closing the connection, which other requests share.
func (c *Conn) checkListSize(block []byte) error {
	if c.peerMaxListSize == 0 {
		return nil
	}
	if size := getListSize(block); size > c.peerMaxListSize {
		return &HeaderSizeError{Size: size, MaxSize: c.peerMaxListSize}
	}
	return nil
}

func (s *Stream) checkSendable(message *Message) error {
	if s.err == nil && s.isLocalEnded && (message.EndsStream || len(message.Header)+len(message.Data) > 0) {
		return errStreamClosed
	}
	return s.err
}

func (s *Stream) getSendWindow() int64 { return max(min(s.sendWindow, s.conn.sendWindow), 0) }

// appendMessage moves as much of message to the output as the windows allow, with at most
// maxDataSize bytes of its Data. It returns true if nothing is left.
func (s *Stream) appendMessage(message *Message, maxDataSize int) (isDone bool) {
	c := s.conn
	size := min(len(message.Data), maxDataSize, int(s.getSendWindow()))
	data := message.Data[:size]
	message.Data = message.Data[size:]
	s.sendWindow -= int64(size)
	c.sendWindow -= int64(size)
	isDone = len(message.Data) == 0
	endsStream := isDone && message.EndsStream
	needsEndFlag := endsStream && len(message.Trailers) == 0

	if len(message.Header) > 0 {
		c.appendHeaderBlock(s.id, message.Header, needsEndFlag && size == 0)
		message.Header, s.hasSentHeader = nil, true
		needsEndFlag = needsEndFlag && size > 0
	}
	c.output.reserve(size, &c.outputMemory)
	for len(data) > maxFrameSize {
		c.appendFrame(http2.FrameData, 0, s.id, data[:maxFrameSize])
		data = data[maxFrameSize:]
	}
	if needsEndFlag {
		c.appendFrame(http2.FrameData, http2.FlagDataEndStream, s.id, data)
	} else if len(data) > 0 {
		c.appendFrame(http2.FrameData, 0, s.id, data)
	}
	if endsStream {
		if len(message.Trailers) > 0 {
			c.appendHeaderBlock(s.id, message.Trailers, true)
		}
		s.isLocalEnded = true
		s.removeIfComplete()
	}
	return isDone
}
