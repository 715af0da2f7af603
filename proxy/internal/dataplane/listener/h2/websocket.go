package h2

import (
	"crypto/rand"
	"crypto/sha1" //nolint:gosec // RFC 6455 requires it, and not for security.
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/http2"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/h2conn"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
	"github.com/tidegate/tidegate/proxy/internal/platform/netpoll"
)

// The constants of the WebSocket handshake (RFC 6455, 4.1).
const (
	webSocketNonceSize = 16
	webSocketGUID      = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
)

// prepareWebSocket turns an extended CONNECT for a WebSocket (RFC 8441) into the HTTP/1.1
// upgrade request that routes, gates and services expect. Any other protocol stays a CONNECT,
// which gets 501.
func (s *stream) prepareWebSocket(protocol string) {
	if protocol != "websocket" {
		return
	}
	var nonce [webSocketNonceSize]byte
	_, _ = rand.Read(nonce[:]) // It never fails.
	s.webSocketKey = base64.StdEncoding.AppendEncode(nil, nonce[:])
	s.ex.Method, s.ex.Upgrade = s.copyString(http.MethodGet), s.copyString(protocol)
	s.ex.Headers.Set([]byte("Sec-WebSocket-Key"), s.webSocketKey)
}

func newUpgradeError(status int) error {
	return exchange.BadResponse.Wrap(fmt.Errorf("response to a WebSocket request has status %d, expected 101", status))
}

// Upgrade implements exchange.Upgrader. It verifies the service's handshake, which the client
// cannot, and responds with 200.
func (s *stream) Upgrade(header *httpmsg.ResponseHeader, _ []byte) (net.Conn, error) {
	digest := sha1.Sum([]byte(string(s.webSocketKey) + webSocketGUID)) //nolint:gosec // See the import.
	expected := base64.StdEncoding.EncodeToString(digest[:])
	if actual, _ := header.Headers.Get("Sec-WebSocket-Accept"); string(actual) != expected {
		return nil, exchange.BadResponse.Wrap(fmt.Errorf("response has Sec-WebSocket-Accept %.64q, expected %q", actual, expected))
	}
	header.Headers.Remove("Sec-WebSocket-Accept")
	s.ex.Status = header.Status // Logs and metrics treat 101 as a tunnel.
	s.ex.ListenerMemory += goroutineMemory
	s.headerBlock = h2conn.AppendHeaders(h2conn.AppendStatus(s.headerBlock[:0], http.StatusOK), header.Headers)
	s.tunnel = &tunnel{wire: &s.wire, socket: s.conn.client.Socket}
	return s.tunnel, s.Flush()
}

// A tunnel is a stream as a net.Conn, with the methods of netpoll.Conn that the code which
// copies a tunnel uses.
type tunnel struct {
	wire         *h2conn.Stream
	socket       net.Conn // Only for its addresses.
	readDeadline monotime.Instant

	mu         sync.Mutex
	timer      *time.Timer // Resets the stream; nil unless a deadline is set.
	isDetached bool        // The stream has been recycled.
}

func (t *tunnel) Read(p []byte) (int, error) {
	size, err := t.wire.Read(p, t.readDeadline)
	if size > 0 {
		t.stopTimer()
	}
	return size, err
}

func (t *tunnel) Write(p []byte) (int, error) {
	message := h2conn.Message{Data: p}
	err := t.wire.Send(&message, 0)
	return len(p) - len(message.Data), err
}

// CloseWrite ends the response.
func (t *tunnel) CloseWrite() error { return t.wire.Send(&h2conn.Message{EndsStream: true}, 0) }

func (t *tunnel) Close() error {
	t.wire.Reset(http2.ErrCodeCancel)
	return nil
}

// Park calls handler.Wake once a read would not block. It waits on a goroutine.
func (t *tunnel) Park(_ monotime.Instant, handler netpoll.IdleHandler) {
	go func() {
		_, _ = t.wire.Read(nil, 0) // The handler's read returns the same error.
		handler.Wake()
	}()
}

// SetReadInstant sets the deadline of later reads.
func (t *tunnel) SetReadInstant(deadline monotime.Instant) { t.readDeadline = deadline }

// ShortenIdleDeadline is SetWriteInstant: a half-open tunnel has one direction and one deadline.
func (t *tunnel) ShortenIdleDeadline(deadline monotime.Instant, _ netpoll.IdleHandler) {
	t.SetWriteInstant(deadline)
}

// SetWriteInstant resets the stream at deadline, unless data arrives or it is called again.
func (t *tunnel) SetWriteInstant(deadline monotime.Instant) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.isDetached {
		return
	}
	if t.timer == nil {
		t.timer = time.AfterFunc(deadline.Sub(monotime.Now()), t.expire)
	} else {
		t.timer.Reset(deadline.Sub(monotime.Now()))
	}
}

func (t *tunnel) expire() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer != nil {
		t.wire.Reset(http2.ErrCodeCancel)
	}
}

// detach keeps the timer from resetting the stream's next request.
func (t *tunnel) detach() {
	t.mu.Lock()
	t.isDetached = true
	t.mu.Unlock()
	t.stopTimer()
}

func (t *tunnel) stopTimer() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer != nil {
		t.timer.Stop()
		t.timer = nil
	}
}

func (t *tunnel) LocalAddr() net.Addr              { return t.socket.LocalAddr() }
func (t *tunnel) RemoteAddr() net.Addr             { return t.socket.RemoteAddr() }
func (t *tunnel) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (t *tunnel) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (t *tunnel) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
