package h2conn

import (
	"cmp"
	"encoding/binary"
	"slices"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/tidegate/tidegate/proxy/internal/platform/membudget"
)

const (
	// maxHeaderListSize bounds a header block, both encoded and decoded. The decoded size
	// counts 32 more bytes for each field (RFC 9113, 6.5.2).
	maxHeaderListSize = 128 << 10
	// maxRetainedFields keeps one large header from pinning memory in a reused slice.
	maxRetainedFields = 64
	// maxQueuedInterim is how many unread 1xx responses a stream keeps. Later ones are dropped.
	maxQueuedInterim = 4
)

// A headerBlock is the header or trailer section that is being received.
type headerBlock struct {
	streamID  uint32
	fragments []byte // Nil unless the block has CONTINUATION frames.
	// memory is the charge for fragments. It lasts until the next block, since the decoder
	// keeps a reference to its last input.
	memory membudget.Reservation
	size   uint32 // Decoded.
	header Header
	err    *StreamError // Why the block is malformed.
}

var errStreamEnded = &StreamError{Code: http2.ErrCodeStreamClosed, Reason: "frame after END_STREAM"}

func (c *Conn) handleHeaders(frame http2.FrameHeader, payload []byte) error {
	b := &c.block
	b.memory.Release()
	b.streamID, b.size, b.err = frame.StreamID, 0, nil
	b.header.EndsStream = frame.Flags.Has(http2.FlagHeadersEndStream)
	if frame.Flags.Has(http2.FlagHeadersPriority) {
		const prioritySize = 5
		if len(payload) < prioritySize {
			return newConnError(http2.ErrCodeFrameSize, "HEADERS frame has %d bytes of priority, expected %d", len(payload), prioritySize)
		}
		if binary.BigEndian.Uint32(payload)&maxStreamID == frame.StreamID {
			b.err = errSelfDependency
		}
		payload = payload[prioritySize:]
	}
	if frame.Flags.Has(http2.FlagHeadersEndHeaders) {
		return c.handleBlock(payload)
	}
	c.setReadTimeout(c.options.HeaderTimeout)
	return c.handleFragment(frame, payload)
}

// handleFragment collects a block that spans several frames.
func (c *Conn) handleFragment(frame http2.FrameHeader, fragment []byte) error {
	b := &c.block
	if len(b.fragments)+len(fragment) > maxHeaderListSize {
		return newConnError(http2.ErrCodeEnhanceYourCalm, "header block exceeds %d bytes", maxHeaderListSize)
	}
	b.fragments = append(b.fragments, fragment...)
	if !b.memory.TryGrow(int64(cap(b.fragments)) - b.memory.Size()) {
		return newConnError(http2.ErrCodeEnhanceYourCalm, "the memory budget cannot hold a header block of %d bytes", len(b.fragments))
	}
	if frame.Flags.Has(http2.FlagHeadersEndHeaders) {
		encoded := b.fragments
		b.fragments = nil
		c.setReadTimeout(0)
		return c.handleBlock(encoded)
	}
	if len(fragment) >= minUsefulSize {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.countOverhead(frame.Type)
}

// handleBlock decodes a complete block, even for a closed stream, since it updates the
// HPACK table.
func (c *Conn) handleBlock(encoded []byte) error {
	defer c.block.header.reset()
	c.decoder.SetEmitEnabled(true)
	_, err := c.decoder.Write(encoded)
	err = cmp.Or(err, c.decoder.Close())
	if err != nil {
		return newConnError(http2.ErrCodeCompression, "%v", err)
	}
	isNewRequest, err := c.dispatchBlock()
	if isNewRequest {
		c.handler.HandleRequest(&c.block.header)
	}
	return err
}

// addField is the decoder's callback.
func (c *Conn) addField(field hpack.HeaderField) {
	b := &c.block
	b.size += field.Size()
	if b.size > maxHeaderListSize {
		b.header.IsTruncated = true
	} else if b.err == nil {
		b.err = b.header.add(field)
	}
	if b.err != nil || b.header.IsTruncated {
		c.decoder.SetEmitEnabled(false)
	}
}

// dispatchBlock gives the decoded block to its stream, or returns true if it opens one.
func (c *Conn) dispatchBlock() (isNewRequest bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b := &c.block
	frame := http2.FrameHeader{Type: http2.FrameHeaders, StreamID: b.streamID}
	cause := b.err
	switch s := c.streams[b.streamID]; {
	case s == nil && c.isServer() && b.streamID%2 == 1 && b.streamID > c.lastStreamID:
		return c.admitRequest(frame)
	case s == nil:
		return false, cmp.Or(c.handleClosedStream(frame), c.countOverhead(frame.Type))
	case s.isRemoteEnded:
		cause = errStreamEnded
	case cause != nil:
	case b.header.IsTruncated:
		cause = newMalformedError("header list exceeds %d bytes", maxHeaderListSize)
	case s.hasFinalHeader:
		cause = s.receiveTrailers(&b.header)
	default:
		cause = s.receiveResponse(&b.header)
		if cause == nil && !s.hasFinalHeader {
			return false, c.countOverhead(frame.Type)
		}
	}
	if cause != nil {
		return false, c.rejectFrame(frame, cause)
	}
	return false, nil
}

var errTooManyStreams = &StreamError{Code: http2.ErrCodeRefusedStream, Reason: "too many concurrent streams"}

func (c *Conn) admitRequest(frame http2.FrameHeader) (isAdmitted bool, err error) {
	if c.replySize >= maxReplySize {
		c.handler.HandleBatchEnd() // Admitted requests must not wait for this peer to read.
		c.flushReplies()
	}
	if c.err != nil {
		return false, c.err
	}
	if c.state >= stateDraining { // The final GOAWAY has told the client to send it elsewhere.
		c.lastResetID = max(c.lastResetID, frame.StreamID)
		return false, c.countOverhead(frame.Type)
	}
	c.lastStreamID = frame.StreamID
	cause := c.block.err
	if cause == nil {
		cause = c.block.header.checkRequest()
	}
	if len(c.streams) >= MaxStreams || c.ownedCount >= maxOwnedStreams {
		cause = errTooManyStreams
	}
	if cause != nil {
		return false, c.rejectFrame(frame, cause)
	}
	c.isAdmitting = true
	return true, nil
}

func (s *Stream) receiveResponse(header *Header) *StreamError {
	if cause := header.checkResponse(); cause != nil {
		return cause
	}
	if header.IsInterim() {
		if len(s.interim) < maxQueuedInterim {
			s.interim = append(s.interim, &Header{Status: header.Status, Fields: slices.Clone(header.Fields)})
			s.readWaiter.wake()
		}
		return nil
	}
	s.remainingSize = header.GetContentLength()
	if s.isHead || !header.allowsBody() {
		s.remainingSize = 0
	}
	if cause := s.consumeLength(0, header.EndsStream); cause != nil {
		return cause
	}
	s.conn.hasProbed = false
	retainedFields := s.response.Fields
	s.response, s.hasFinalHeader = *header, true
	s.response.Fields = append(retainedFields, header.Fields...) //nolint:gocritic // It is the same slice as before the copy.
	if header.EndsStream {
		s.endRemote()
	}
	s.readWaiter.wake()
	return nil
}

func (s *Stream) receiveTrailers(header *Header) *StreamError {
	if !header.EndsStream || header.pseudoFields != 0 {
		return newMalformedError("trailers have a pseudo-header or lack END_STREAM")
	}
	if cause := s.consumeLength(0, true); cause != nil {
		return cause
	}
	if !s.memory.TryGrow(int64(s.conn.block.size)) {
		return ErrNoMemory
	}
	s.trailers = append(s.trailers, header.Fields...)
	s.endRemote()
	return nil
}

// resetFields empties fields for reuse.
func resetFields(fields []Field) []Field {
	if cap(fields) > maxRetainedFields {
		return nil
	}
	clear(fields)
	return fields[:0]
}
