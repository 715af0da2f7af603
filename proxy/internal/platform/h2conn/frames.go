package h2conn

import (
	"cmp"
	"errors"
	"time"

	"golang.org/x/net/http2"

	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// readFrames processes the peer's frames until it returns an I/O error or a *ConnError.
func (c *Conn) readFrames() error {
	if c.isServer() {
		defer c.handler.HandleBatchEnd()
	}
	c.setReadTimeout(c.options.HeaderTimeout)
	if err := c.readPreface(); err != nil {
		return err
	}
	for {
		if err := c.readFrame(); err != nil {
			return c.translateFramerError(err)
		}
	}
}

// setReadTimeout sets the socket's read deadline, or removes it if timeout is zero.
func (c *Conn) setReadTimeout(timeout time.Duration) {
	var deadline time.Time
	if timeout > 0 {
		deadline = time.Now().Add(timeout)
	}
	_ = c.netConn.SetReadDeadline(deadline) // If it fails, so does Read.
}

func (c *Conn) readPreface() error {
	if !c.isServer() {
		return nil
	}
	preface, err := c.readPayload(len(http2.ClientPreface))
	if err == nil && string(preface) != http2.ClientPreface {
		return newConnError(http2.ErrCodeProtocol, "preface is %q, expected %q", preface, http2.ClientPreface)
	}
	return err
}

// readPayload returns the next size bytes, which are valid until the next read.
func (c *Conn) readPayload(size int) ([]byte, error) {
	payload, err := c.reader.Peek(size)
	if err == nil {
		_, err = c.reader.Discard(size)
	}
	return payload, err
}

func (c *Conn) translateFramerError(err error) error {
	if code, ok := errors.AsType[http2.ConnectionError](err); ok {
		return newConnError(http2.ErrCode(code), "invalid frame: %v", cmp.Or(c.framer.ErrorDetail(), err))
	}
	if errors.Is(err, http2.ErrFrameTooLarge) {
		return newConnError(http2.ErrCodeFrameSize, "frame exceeds %d bytes, or the peer does not speak HTTP/2", maxFrameSize)
	}
	return err
}

// readFrame processes one frame. The framer checks its size and the order of CONTINUATION
// frames, and parses control frames. The frames of requests are parsed in place, because the
// framer would copy and allocate for them.
func (c *Conn) readFrame() error {
	header, err := c.framer.ReadFrameHeader()
	if err != nil {
		return err
	}
	if !c.hasSettings && (header.Type != http2.FrameSettings || header.Flags.Has(http2.FlagSettingsAck)) {
		return newConnError(http2.ErrCodeProtocol, "first frame is %v, expected SETTINGS", header.Type)
	}
	switch header.Type {
	case http2.FrameData, http2.FrameHeaders, http2.FrameContinuation:
		return c.readMessageFrame(header)
	default:
		return c.readControlFrame(header)
	}
}

func (c *Conn) readMessageFrame(header http2.FrameHeader) error {
	payload, err := c.readPayload(int(header.Length))
	switch {
	case err != nil:
		return err
	case header.StreamID == 0:
		return newConnError(http2.ErrCodeProtocol, "%v frame on stream 0", header.Type)
	case header.Type == http2.FrameContinuation:
		return c.handleFragment(header, payload)
	case header.Flags.Has(http2.FlagDataPadded): // HEADERS has the same flag.
		if len(payload) == 0 || int(payload[0]) >= len(payload) {
			return newConnError(http2.ErrCodeProtocol, "padding exceeds the %v frame's %d bytes", header.Type, len(payload))
		}
		payload = payload[1 : len(payload)-int(payload[0])]
	}
	if header.Type == http2.FrameHeaders {
		return c.handleHeaders(header, payload)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.handleData(header, payload)
}

func (c *Conn) readControlFrame(header http2.FrameHeader) error {
	frame, err := c.framer.ReadFrameForHeader(header)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		if streamErr, ok := errors.AsType[http2.StreamError](err); ok {
			return c.rejectFrame(header, &StreamError{Code: streamErr.Code, Reason: "invalid " + header.Type.String() + " frame"})
		}
		return err
	}
	switch frame := frame.(type) {
	case *http2.WindowUpdateFrame:
		return c.handleWindowUpdate(frame)
	case *http2.RSTStreamFrame:
		return c.handleReset(frame)
	case *http2.SettingsFrame:
		err = c.handleSettings(frame)
	case *http2.PingFrame:
		c.handlePing(frame)
	case *http2.GoAwayFrame:
		c.handleGoAway(frame)
	case *http2.PushPromiseFrame:
		return newConnError(http2.ErrCodeProtocol, "PUSH_PROMISE frame, but push is disabled")
	case *http2.PriorityFrame:
		if frame.StreamDep == frame.StreamID {
			return c.rejectFrame(header, errSelfDependency)
		}
	}
	return cmp.Or(err, c.countOverhead(header.Type))
}

// The methods below run on the read goroutine with mu held.

var errSelfDependency = newMalformedError("the stream depends on itself")

// checkNotIdle returns a connection error if the frame's stream was never opened.
func (c *Conn) checkNotIdle(header http2.FrameHeader) error {
	if header.StreamID%2 == 0 || header.StreamID > max(c.lastStreamID, c.lastResetID) {
		return newConnError(http2.ErrCodeProtocol, "%v frame on idle stream %d", header.Type, header.StreamID)
	}
	return nil
}

// rejectFrame resets the frame's stream.
func (c *Conn) rejectFrame(header http2.FrameHeader, cause *StreamError) error {
	if err := c.checkNotIdle(header); err != nil {
		return err
	}
	c.appendReset(header.StreamID, cause.Code)
	if s := c.streams[header.StreamID]; s != nil {
		s.abort(cause)
	}
	return c.countOverhead(header.Type)
}

// handleClosedStream handles a DATA or HEADERS frame without a stream. It ignores one that the
// peer may have sent before it learned of a reset (RFC 9113, 5.1). Others get a stream error
// (6.1), which spares the connection's other requests.
func (c *Conn) handleClosedStream(header http2.FrameHeader) error {
	if err := c.checkNotIdle(header); err != nil || header.StreamID <= c.lastResetID {
		return err
	}
	if c.isServer() && header.Type == http2.FrameHeaders { // It may be an attempt to open a stream with a skipped ID.
		return newConnError(http2.ErrCodeProtocol, "HEADERS frame on closed stream %d", header.StreamID)
	}
	return c.rejectFrame(header, errStreamEnded)
}

func (c *Conn) handleData(header http2.FrameHeader, data []byte) error {
	c.receivedSize += header.Length
	if c.receivedSize >= connWindow/4 {
		_ = c.framer.WriteWindowUpdate(0, c.receivedSize)
		c.receivedSize = 0
	}
	s, endsStream := c.streams[header.StreamID], header.Flags.Has(http2.FlagDataEndStream)
	if len(data) == 0 && (s == nil || !endsStream) {
		if err := c.countOverhead(header.Type); err != nil {
			return err
		}
	}
	if s == nil {
		return c.handleClosedStream(header)
	}
	if cause := s.receiveData(data, int(header.Length), endsStream); cause != nil {
		return c.rejectFrame(header, cause)
	}
	return nil
}

var errWindowOverflow = &StreamError{Code: http2.ErrCodeFlowControl, Reason: "window exceeds 2^31-1 bytes"}

func (c *Conn) handleWindowUpdate(frame *http2.WindowUpdateFrame) error {
	if frame.StreamID == 0 {
		c.sendWindow += int64(frame.Increment)
		if c.sendWindow > maxWindow {
			return &ConnError{errWindowOverflow.Code, errWindowOverflow.Reason}
		}
		c.wakeBlockedStreams()
	} else if err := c.checkNotIdle(frame.FrameHeader); err != nil {
		return err
	} else if s := c.streams[frame.StreamID]; s != nil {
		s.sendWindow += int64(frame.Increment)
		if s.sendWindow > maxWindow {
			return c.rejectFrame(frame.FrameHeader, errWindowOverflow)
		}
		s.writeWaiter.wake()
	}
	if frame.Increment < minUsefulSize {
		return c.countOverhead(frame.Type)
	}
	return nil
}

func (c *Conn) handleReset(frame *http2.RSTStreamFrame) error {
	if err := c.checkNotIdle(frame.FrameHeader); err != nil {
		return err
	}
	if s := c.streams[frame.StreamID]; s != nil {
		if frame.ErrCode == http2.ErrCodeRefusedStream && !s.hasFinalHeader {
			s.abort(ErrUnprocessed)
		} else {
			s.abort(&StreamError{Code: frame.ErrCode, Reason: "reset by the peer", IsRemote: true})
		}
		if monotime.Now().Sub(s.openedAt) >= minStreamAge {
			return nil
		}
	}
	return c.countOverhead(frame.Type)
}

func (c *Conn) handleSettings(frame *http2.SettingsFrame) error {
	if frame.IsAck() {
		return nil
	}
	if count := frame.NumSettings(); count > maxSettingsInFrame {
		return newConnError(http2.ErrCodeEnhanceYourCalm, "SETTINGS frame has %d values, expected at most %d", count, maxSettingsInFrame)
	}
	if err := frame.ForeachSetting(c.applySetting); err != nil {
		return err
	}
	_ = c.framer.WriteSettingsAck()
	if !c.hasSettings {
		c.hasSettings = true
		c.setReadTimeout(0)
		close(c.readyCh)
	}
	return nil
}

func (c *Conn) applySetting(setting http2.Setting) error {
	if err := setting.Valid(); err != nil {
		return err
	}
	switch setting.ID {
	case http2.SettingHeaderTableSize:
		c.compressor.limitSize(setting.Val)
	case http2.SettingMaxHeaderListSize:
		if !c.isServer() {
			c.peerMaxListSize = int64(setting.Val)
		}
	case http2.SettingMaxConcurrentStreams:
		c.peerMaxStreams = min(setting.Val, MaxStreams)
	case http2.SettingInitialWindowSize:
		change := int64(setting.Val) - c.peerStreamWindow
		c.peerStreamWindow = int64(setting.Val)
		for _, s := range c.streams {
			s.sendWindow += change
			if s.sendWindow > maxWindow {
				return &ConnError{errWindowOverflow.Code, errWindowOverflow.Reason}
			}
			s.writeWaiter.wake()
		}
		return c.countOverhead(http2.FrameSettings) // A frame may repeat this setting, which visits every stream.
	default: // The others are advisory, or permit what this side never does.
	}
	return nil
}

func (c *Conn) handlePing(frame *http2.PingFrame) {
	if !frame.IsAck() {
		_ = c.framer.WritePing(true, frame.Data)
	} else if frame.Data == shutdownPing {
		c.startDraining()
	}
}

func (c *Conn) handleGoAway(frame *http2.GoAwayFrame) {
	if c.isServer() {
		c.startShutdown()
		return
	}
	c.state = max(c.state, stateDraining)
	for id, s := range c.streams {
		if id > frame.LastStreamID && !s.hasFinalHeader {
			c.lastResetID = max(c.lastResetID, id)
			s.abort(ErrUnprocessed)
		}
	}
	c.closeIfDrained()
}
