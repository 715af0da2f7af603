package h1client

import (
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/upstream/transport"
	"github.com/tidegate/tidegate/proxy/internal/platform/http1"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// maxInterimResponses bounds the 1xx responses to one request.
const maxInterimResponses = 100

var (
	errHeaderTooLarge = fmt.Errorf("response header exceeds %d bytes", http1.MaxHeaderSize)
	errTooManyInterim = fmt.Errorf("upstream sent more than %d interim responses", maxInterimResponses)
	errIdleTimeout    = errors.New("upstream returned 408 on a reused keep-alive connection")
)

// relayResponse reads the response and sends it to the client.
func (t *roundTrip) relayResponse(now monotime.Instant) error {
	if err := t.readFinalHeader(now); err != nil {
		return err
	}
	status := t.Header.Status
	if status == http.StatusRequestTimeout && t.hop.Close && t.conn.idleSince != 0 && t.IsRepeatable() {
		t.Progress = transport.Stale // The server sent the 408 before it received this request.
		return exchange.Truncated.Wrap(errIdleTimeout)
	}
	t.isNotReusable = t.isNotReusable || t.hop.Close
	if status == http.StatusSwitchingProtocols {
		return t.runTunnel()
	}
	t.AcceptHeader(monotime.Now())
	t.conn.mayHaveStrayBody = string(t.Exchange.Method) == http.MethodHead || !http1.AllowsBody(status)
	switch length := t.Header.BodyLength; {
	case t.conn.mayHaveStrayBody:
		return t.RelayWhole(nil)
	case length != httpmsg.UnknownLength && length <= int64(t.readBuffer.Len()):
		return t.RelayWhole(t.readBuffer.Consume(int(length)))
	}
	t.chunkDecoder = http1.ChunkDecoder{Trailers: t.chunkDecoder.Trailers[:0]}
	t.remainingSize = t.hop.Length
	if err := t.RelayHeader(); err != nil {
		return err
	}
	return t.relayBody()
}

// readFinalHeader relays interim responses until t.Header holds the final response or a 101.
func (t *roundTrip) readFinalHeader(now monotime.Instant) error {
	for range maxInterimResponses + 1 {
		if err := t.readHeader(now); err != nil {
			return err
		}
		if t.Header.Status >= http.StatusOK || t.Header.Status == http.StatusSwitchingProtocols {
			return nil
		}
		if err := t.RelayInterim(); err != nil {
			return err
		}
	}
	return exchange.BadResponse.Wrap(errTooManyInterim)
}

// readHeader parses the next response header into t.Header and t.hop.
func (t *roundTrip) readHeader(now monotime.Instant) error {
	for {
		if unread := t.readBuffer.Bytes(); len(unread) > 0 {
			t.Progress = transport.Responded
			size, err := http1.ParseResponseHeader(unread[:min(len(unread), http1.MaxHeaderSize)], &t.Header, &t.hop)
			switch {
			case err == nil:
				t.readBuffer.Consume(size)
				return nil
			case !errors.Is(err, http1.ErrIncomplete):
				return exchange.BadResponse.Wrap(err)
			case len(unread) >= http1.MaxHeaderSize:
				return exchange.BadResponse.Wrap(errHeaderTooLarge)
			}
			now = monotime.Now()
		}
		if err := t.fillBuffer(now); err != nil {
			if t.Progress == transport.Sent && t.conn.idleSince != 0 && transport.GetErrorCode(err) == exchange.Truncated {
				t.Progress = transport.Stale
			}
			return err
		}
	}
}

// fillBuffer waits for more data from the server. A clean close returns an error that wraps io.EOF.
func (t *roundTrip) fillBuffer(now monotime.Instant) error {
	for {
		t.conn.socket.SetReadInstant(now.Add(t.GetPollInterval(now)))
		err := t.readBuffer.Fill(t.conn.stream)
		if err == nil {
			return nil
		}
		now = monotime.Now()
		if err := t.handleReadError(err, now); err != nil {
			return err
		}
	}
}

// handleReadError returns nil if a read only reached its poll deadline and should be repeated. The kernel's
// ETIMEDOUT is a timeout too, but it ends the connection, and the next read would return io.EOF.
func (t *roundTrip) handleReadError(err error, now monotime.Instant) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return t.checkTimeoutAndClient(now)
	}
	t.hasReadFailed = true
	if t.isHalfClosed { // The server closed in reply to the half-close.
		return exchange.ClientDisconnected.Wrap(nil)
	}
	return exchange.Truncated.Wrap(err)
}

// checkTimeoutAndClient returns an error if the wait for the server should end. It forwards a client disconnect
// as a half-close, so that the service can cancel. During an upload, the uploading goroutine detects the disconnect.
func (t *roundTrip) checkTimeoutAndClient(now monotime.Instant) error {
	if err := t.Poll(now); err != nil {
		return err
	}
	if !t.isHalfClosed && !t.isUploading() && t.IsClientDisconnected() {
		t.HandleDisconnect(now)
		t.halfClose()
	}
	if t.isHalfClosed && !t.ShouldAwaitServer(now) {
		return exchange.ClientDisconnected.Wrap(nil)
	}
	return nil
}

// halfClose signals to the server, once, that no client waits for the response.
func (t *roundTrip) halfClose() {
	if t.isHalfClosed {
		return
	}
	t.isHalfClosed = true
	if err := closeWrite(t.conn.stream); err != nil {
		_ = t.conn.socket.CloseWrite() // TLS could not send its alert. If this fails, so does the next read.
	}
}
