package h2conn

import (
	"io"

	"golang.org/x/net/http2"

	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// ReadHeader returns a client's next response header, interim or final. The header is valid
// until Close. After deadline (zero for none) it returns os.ErrDeadlineExceeded, and may be
// called again.
func (s *Stream) ReadHeader(deadline monotime.Instant) (*Header, error) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	for {
		switch {
		case len(s.interim) > 0:
			header := s.interim[0]
			s.interim = s.interim[1:]
			return header, nil
		case s.hasFinalHeader:
			return &s.response, nil
		case s.err != nil:
			return nil, s.err
		}
		if err := s.readWaiter.wait(&s.conn.mu, deadline); err != nil {
			return nil, err
		}
	}
}

// Read reads the body. It returns io.EOF with or after the last byte of a complete body.
// deadline is as for ReadHeader.
func (s *Stream) Read(p []byte, deadline monotime.Instant) (int, error) {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	s.memory.Ceiling = 1 // Under memory pressure, streams that nobody reads are reset first.
	for s.input.len() == 0 && !s.isRemoteEnded && !s.isReadInterrupted {
		if s.err != nil {
			return 0, s.err
		}
		if err := s.readWaiter.wait(&c.mu, deadline); err != nil {
			return 0, err
		}
	}
	if s.isReadInterrupted {
		return 0, ErrInterrupted
	}
	size := copy(p, s.input.data[s.input.offset:])
	s.input.offset += size
	if s.input.len() == 0 {
		s.input.release(&s.memory)
		if s.isRemoteEnded {
			return size, io.EOF
		}
	}
	if s.creditWindow(size) {
		c.flush(flushNow)
	}
	return size, nil
}

// InterruptRead makes pending and later calls of Read return ErrInterrupted.
func (s *Stream) InterruptRead() {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.isReadInterrupted = true
	s.readWaiter.wake()
}

// Input describes what a stream has received and Read has not yet returned.
type Input struct {
	Size        int
	IsComplete  bool // The peer has ended the stream.
	HasTrailers bool
}

// GetInput returns the size and state of the received data that has not been read. It consumes nothing.
func (s *Stream) GetInput() Input {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	return Input{Size: s.input.len(), IsComplete: s.isRemoteEnded, HasTrailers: len(s.trailers) > 0}
}

// Trailers returns the trailers once Read has returned io.EOF. They are valid until Close.
func (s *Stream) Trailers() []Field { return s.trailers }

// The methods below need Conn.mu.

// creditWindow returns size bytes to the receive window, and reports whether that queued a
// WINDOW_UPDATE frame.
func (s *Stream) creditWindow(size int) bool {
	s.consumedSize += size
	if s.consumedSize < streamWindow/4 || s.isRemoteEnded || s.err != nil {
		return false
	}
	_ = s.conn.framer.WriteWindowUpdate(s.id, uint32(s.consumedSize))
	s.receiveWindow += s.consumedSize
	s.consumedSize = 0
	return true
}

var errWindowExceeded = &StreamError{Code: http2.ErrCodeFlowControl, Reason: "DATA exceeds the stream's window"}

// receiveData buffers the data of a frame whose size with padding is frameSize.
func (s *Stream) receiveData(data []byte, frameSize int, endsStream bool) *StreamError {
	switch {
	case s.isRemoteEnded:
		return errStreamEnded
	case !s.hasFinalHeader:
		return newMalformedError("DATA precedes the response header")
	case frameSize > s.receiveWindow:
		return errWindowExceeded
	}
	if cause := s.consumeLength(int64(len(data)), endsStream); cause != nil {
		return cause
	}
	if growth := s.input.getGrowth(len(data)); growth > 0 && s.memory.GetUsage(int64(growth)).IsExceeded() {
		return ErrNoMemory
	}
	s.input.reserve(len(data), &s.memory)
	s.input.data = append(s.input.data, data...)
	s.receiveWindow -= frameSize
	if endsStream {
		s.endRemote()
	}
	s.creditWindow(frameSize - len(data))
	s.readWaiter.wake()
	return nil
}

// consumeLength holds the body to its Content-Length.
func (s *Stream) consumeLength(size int64, endsStream bool) *StreamError {
	switch {
	case s.remainingSize == httpmsg.UnknownLength:
		return nil
	case size > s.remainingSize:
		return newMalformedError("body exceeds its content-length by %d bytes", size-s.remainingSize)
	case size < s.remainingSize && endsStream:
		return newMalformedError("body is %d bytes shorter than its content-length", s.remainingSize-size)
	}
	s.remainingSize -= size
	return nil
}
