// Package h2conn is the HTTP/2 connection layer (RFC 9113) for servers and clients: framing,
// stream states, flow control, header validation and limits on abusive peers.
//
// One goroutine reads a connection's frames. There is no permanent writer goroutine: streams
// append frames to one buffer, and the first that finds no write in progress sends all of it.
// Conn.mu guards a connection and all its streams, and is never held during I/O.
package h2conn

import (
	"bufio"
	"errors"
	"io"
	"math"
	"net"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/tidegate/tidegate/proxy/internal/platform/membudget"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

const (
	// MaxStreams is the number of concurrent streams that a server allows and a client opens.
	MaxStreams = 250
	// maxOwnedStreams also counts streams that have closed while their handlers still run.
	maxOwnedStreams = 2 * MaxStreams

	// streamWindow is how many unread bytes a stream may have.
	streamWindow = 256 << 10
	// connWindow is replenished as DATA arrives, not as it is read, so that an unread stream
	// never blocks another. The memory budget bounds the sum of the streams' buffers.
	connWindow = 4 << 20

	// Protocol constants (RFC 9113, 4.1 and 6.5.2). Frames keep the initial maximum size.
	frameHeaderSize    = 9
	maxFrameSize       = 16 << 10
	initialWindow      = 65535
	initialTableSize   = 4096
	maxWindow          = math.MaxInt32
	maxStreamID        = math.MaxInt32
	maxSettingsInFrame = 100

	// closeTimeout bounds each wait for the peer during a shutdown: for the PING
	// acknowledgement between the two GOAWAY frames, and for it to close first.
	closeTimeout = time.Second
	// maxDiscardedSize is how many bytes are read and dropped during the latter wait.
	maxDiscardedSize = 256 << 10
)

// shutdownPing is the payload of the PING that follows a server's first GOAWAY.
var shutdownPing = [8]byte([]byte("shutdown"))

// Options configures a connection.
type Options struct {
	// HeaderTimeout bounds the wait for the peer's preface, and for the rest of a header block.
	HeaderTimeout time.Duration
	// WriteTimeout bounds one write to the socket. The connection fails when it expires.
	WriteTimeout time.Duration
	// Memory is an empty reservation for unsent output and incomplete header blocks.
	Memory membudget.Reservation
}

// A Handler receives a server's requests. Its methods run on the read goroutine, and must
// not block.
type Handler interface {
	// HandleRequest must call Conn.Accept. header is valid only during the call.
	HandleRequest(header *Header)
	// HandleBatchEnd is called when the frames read so far have been processed. A worker
	// that starts then finds the DATA frames that came with its request's header. It must not
	// call the connection or its streams.
	HandleBatchEnd()
}

type connState uint8

const (
	stateOpen      connState = iota
	stateAnnounced           // A server has sent its first GOAWAY, and still accepts streams.
	stateDraining            // No stream can be opened.
	stateClosing             // No stream is left, and the socket is about to be closed.
)

// A Conn is one HTTP/2 connection. Its exported methods are safe for concurrent use.
type Conn struct {
	netConn net.Conn
	options Options
	handler Handler       // Nil on a client.
	readyCh chan struct{} // Closed when the peer's first SETTINGS frame has been applied.

	// Only the read goroutine uses these.
	reader       *bufio.Reader
	decoder      *hpack.Decoder
	block        headerBlock
	hasSettings  bool
	receivedSize uint32 // DATA bytes since the connection's last WINDOW_UPDATE.

	mu         sync.Mutex
	changed    sync.Cond     // Signals progress of the output, and the last Stream.Close.
	framer     *http2.Framer // Its writing half needs mu; its reading half is the read goroutine's.
	state      connState
	err        error // Why the connection failed.
	closeTimer *time.Timer

	streams        map[uint32]*Stream // Open and half-closed streams.
	receivingCount int                // Those of them that the peer has not ended.
	ownedCount     int                // Streams that await Stream.Close.
	idleSince      monotime.Instant   // When ownedCount last became zero.
	lastStreamID   uint32
	lastResetID    uint32 // The highest stream ID that this side has reset or ignored.
	overhead       overheadLimiter
	isAdmitting    bool // lastStreamID has been admitted, and awaits Accept.
	keepAlive      keepAliveState
	readCount      uint32 // Of reads from the socket.
	hasProbed      bool   // See probeIfSilent.

	peerMaxStreams   uint32
	peerStreamWindow int64
	sendWindow       int64
	peerMaxListSize  int64 // Zero for no limit, as always on a server.
	compressor       compressor
	outputState
}

// NewServer returns the server side of netConn, which starts with the client's preface.
// The caller must call Run.
func NewServer(netConn net.Conn, options Options, handler Handler) *Conn {
	c := newConn(netConn, options)
	c.handler = handler
	c.compressor.isEnabled = true
	c.appendSettings(
		http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: MaxStreams},
		http2.Setting{ID: http2.SettingEnableConnectProtocol, Val: 1},
	)
	return c
}

// NewClient returns the client side of netConn. The caller must call Run.
func NewClient(netConn net.Conn, options Options) *Conn {
	c := newConn(netConn, options)
	c.appendOutput([]byte(http2.ClientPreface))
	c.appendSettings(http2.Setting{ID: http2.SettingEnablePush, Val: 0})
	return c
}

func newConn(netConn net.Conn, options Options) *Conn {
	c := &Conn{
		netConn: netConn, options: options, readyCh: make(chan struct{}),
		streams: map[uint32]*Stream{}, idleSince: monotime.Now(),
		peerMaxStreams: MaxStreams, peerStreamWindow: initialWindow, sendWindow: initialWindow,
		compressor: compressor{maxSize: initialTableSize},
	}
	c.changed.L = &c.mu
	c.outputMemory, c.block.memory = options.Memory.NewSibling(), options.Memory.NewSibling()
	c.blockedStreams, c.drainOutputFunc = map[*Stream]struct{}{}, c.drainOutput
	c.reader = bufio.NewReaderSize(socketReader{c}, maxFrameSize)
	c.framer = http2.NewFramer(outputWriter{c}, c.reader)
	c.framer.SetMaxReadFrameSize(maxFrameSize)
	c.decoder = hpack.NewDecoder(initialTableSize, c.addField)
	c.decoder.SetMaxStringLength(maxHeaderListSize)
	return c
}

// The framer's Write methods fail only for illegal arguments or when outputWriter does,
// which is never. This package therefore ignores their errors.
func (c *Conn) appendSettings(settings ...http2.Setting) {
	_ = c.framer.WriteSettings(append(settings,
		http2.Setting{ID: http2.SettingInitialWindowSize, Val: streamWindow},
		http2.Setting{ID: http2.SettingMaxHeaderListSize, Val: maxHeaderListSize},
	)...)
	_ = c.framer.WriteWindowUpdate(0, connWindow-initialWindow)
}

func (c *Conn) isServer() bool { return c.handler != nil }

// Ready returns a channel that is closed once the peer's settings are known.
func (c *Conn) Ready() <-chan struct{} { return c.readyCh }

// Run reads frames until the connection ends, closes the socket, and waits until every
// stream has been closed by its owner. It returns the reason that the connection ended.
func (c *Conn) Run() error {
	defer c.release() // Also after a panic in the handler.
	err := c.readFrames()
	if protocolErr, ok := errors.AsType[*ConnError](err); ok {
		c.mu.Lock()
		_ = c.framer.WriteGoAway(c.getLastPeerStreamID(), protocolErr.Code, []byte(protocolErr.Reason))
		c.fail(err)
		c.flush(flushInBackground)
		c.scheduleClose()
		c.mu.Unlock()
		// Closing a socket with unread input resets it, which can destroy the GOAWAY.
		_, _ = io.CopyN(io.Discard, c.netConn, maxDiscardedSize)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fail(newSocketError(err))
	return c.err
}

func (c *Conn) release() {
	c.closeSocket()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fail(net.ErrClosed)
	c.state = stateClosing
	if c.closeTimer != nil {
		c.closeTimer.Stop()
	}
	for c.isFlushing || c.ownedCount > 0 {
		c.changed.Wait()
	}
	c.output.release(&c.outputMemory)
	c.block.memory.Release()
}

func (c *Conn) closeSocket() { _ = c.netConn.Close() } // It may be closed already.

// fail records the connection's first error and aborts its streams. The caller holds mu.
func (c *Conn) fail(err error) {
	if c.err != nil {
		return
	}
	c.err = err
	for _, s := range c.streams {
		s.abort(err)
	}
	c.changed.Broadcast()
}

func (c *Conn) getLastPeerStreamID() uint32 {
	if c.isServer() {
		return c.lastStreamID
	}
	return 0
}

// Shutdown has the connection closed when its streams have ended. It does not block. A server
// sends GOAWAY, and accepts streams for one more round trip so that requests in flight are not
// lost (RFC 9113, 6.8).
func (c *Conn) Shutdown() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.startShutdown()
}

func (c *Conn) startShutdown() {
	if c.state != stateOpen || c.err != nil {
		return
	}
	if !c.isServer() {
		c.state = stateDraining
		c.flush(flushInBackground)
		c.closeIfDrained()
		return
	}
	c.state = stateAnnounced
	_ = c.framer.WriteGoAway(maxStreamID, http2.ErrCodeNo, nil)
	_ = c.framer.WritePing(false, shutdownPing)
	c.flush(flushInBackground)
	c.setCloseTimer(closeTimeout, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.startDraining()
	})
}

// startDraining sends a server's final GOAWAY. The caller holds mu.
func (c *Conn) startDraining() {
	if c.state == stateAnnounced && c.err == nil {
		c.state = stateDraining
		_ = c.framer.WriteGoAway(c.lastStreamID, http2.ErrCodeNo, nil)
		c.flush(flushInBackground)
	}
}

// closeIfDrained ends a shutdown that has no streams and no output left. The caller holds mu.
func (c *Conn) closeIfDrained() {
	if c.state == stateDraining && len(c.streams) == 0 && !c.isAdmitting && !c.isFlushing && c.output.len() == 0 {
		c.scheduleClose()
	}
}

// scheduleClose closes the socket, on a server after the client has had time to read.
func (c *Conn) scheduleClose() {
	c.state = stateClosing
	if c.isServer() || c.isFlushing {
		c.setCloseTimer(closeTimeout, c.closeSocket)
	} else {
		c.setCloseTimer(0, c.closeSocket)
	}
}

func (c *Conn) setCloseTimer(delay time.Duration, callback func()) {
	if c.closeTimer != nil {
		c.closeTimer.Stop()
	}
	c.closeTimer = time.AfterFunc(delay, callback)
}

// GetIdleSince returns when the last stream was closed, or zero while the connection has one.
func (c *Conn) GetIdleSince() monotime.Instant {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ownedCount > 0 {
		return 0
	}
	return c.idleSince
}

// Accept binds s to the request that the handler is being called for. The stream's buffered
// DATA is charged to an empty sibling of Options.Memory, until Stream.SetMemory.
func (c *Conn) Accept(s *Stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isAdmitting = false
	c.addStream(s, c.block.streamID, c.options.Memory.NewSibling())
	s.hasFinalHeader, s.remainingSize = true, c.block.header.GetContentLength()
	if c.block.header.EndsStream {
		s.endRemote()
	}
	if c.err != nil {
		s.abort(c.err)
	}
}

// A Request starts a client's stream.
type Request struct {
	Header     []byte // An encoded header block.
	EndsStream bool
	IsHead     bool                  // The response has no body, whatever its Content-Length.
	Memory     membudget.Reservation // An empty reservation for the response's buffered DATA.
}

// TryOpen binds s to a new stream and queues its header, which the next Stream.Send flushes.
// It returns false if the connection is at its limit of streams or output, or is closing. If the
// header exceeds the server's limit, the stream is aborted with a *HeaderSizeError.
func (c *Conn) TryOpen(s *Stream, request Request) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state != stateOpen || c.err != nil || len(c.streams) >= int(c.peerMaxStreams) || c.output.len() > 2*maxOutputSize {
		return false
	}
	c.lastStreamID = (c.lastStreamID + 1) | 1 // The next odd number.
	c.addStream(s, c.lastStreamID, request.Memory)
	s.isHead = request.IsHead
	if err := c.checkListSize(request.Header); err != nil {
		s.abort(err)
	} else {
		s.appendMessage(&Message{Header: request.Header, EndsStream: request.EndsStream}, 0)
	}
	if c.lastStreamID == maxStreamID {
		c.startShutdown()
	}
	return true
}

func (c *Conn) addStream(s *Stream, id uint32, memory membudget.Reservation) {
	s.init()
	s.streamState = streamState{
		conn: c, id: id, openedAt: monotime.Now(), initialReadCount: c.readCount, memory: memory,
		sendWindow: c.peerStreamWindow, receiveWindow: streamWindow,
	}
	c.streams[id] = s
	c.receivingCount++
	c.ownedCount++
}
