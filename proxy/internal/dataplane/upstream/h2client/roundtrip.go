package h2client

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"time"

	"golang.org/x/net/http2"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/problem"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/upstream/transport"
	"github.com/tidegate/tidegate/proxy/internal/platform/h2conn"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// maxPooledBufferSize keeps one large header from pinning memory in the pool, in bytes.
const maxPooledBufferSize = 8 << 10

// A roundTrip is one attempt. It is pooled.
type roundTrip struct {
	*transport.Request
	wire h2conn.Stream

	buffer   []byte // The encoded request header, and then the bytes of the response's headers and trailers.
	trailers httpmsg.Headers

	upload       *transport.Upload // Nil unless the body is being streamed.
	uploadDoneCh chan struct{}     // Closed when the goroutine that sends it has ended.
}

var roundTrips = sync.Pool{New: func() any { return new(roundTrip) }}

// RoundTrip implements transport.Transport. On a timeout or a client disconnect it resets the
// stream, which cancels the request: HTTP/2 has no half-close for a request that is complete.
func (c *Client) RoundTrip(r *transport.Request) (err error) {
	t := roundTrips.Get().(*roundTrip)
	t.Request = r
	defer t.recycle()
	if err := c.openStream(t, t.encodeRequest(c.dialer.Scheme)); err != nil {
		return err
	}
	r.Progress = transport.Sent
	defer func() { err = t.closeStream(err) }()
	if err := t.sendBody(); err != nil {
		return err
	}
	return t.relayResponse()
}

func (t *roundTrip) recycle() {
	if cap(t.buffer) <= maxPooledBufferSize {
		t.Request, t.upload, t.uploadDoneCh = nil, nil, nil
		roundTrips.Put(t)
	}
}

// poll returns an error if the request's timeout has expired or its client has disconnected.
func (t *roundTrip) poll() error {
	if err := t.Poll(monotime.Now()); err != nil {
		return err
	}
	if t.IsClientDisconnected() {
		return exchange.ClientDisconnected.Wrap(nil)
	}
	return nil
}

func (t *roundTrip) getPollDeadline() monotime.Instant {
	now := monotime.Now()
	return now.Add(t.GetPollInterval(now))
}

func isPollDue(err error) bool { return errors.Is(err, os.ErrDeadlineExceeded) }

func (t *roundTrip) waitForDial(dialing *conn) error {
	for {
		select {
		case <-dialing.dialedCh:
			return dialing.dialErr
		case <-time.After(t.GetPollInterval(monotime.Now())):
		}
		if err := t.poll(); err != nil {
			return err
		}
	}
}

// closeStream ends the upload and the stream, and converts err to an *exchange.ProxyError.
func (t *roundTrip) closeStream(err error) error {
	if t.Progress == transport.Sent && errors.Is(err, h2conn.ErrUnprocessed) {
		t.Progress = transport.Unprocessed
	}
	clientErr := t.stopUpload()
	t.wire.Close(http2.ErrCodeCancel)
	if err == nil {
		return nil
	}
	if clientErr != nil {
		return clientErr
	}
	if proxyErr, ok := errors.AsType[*exchange.ProxyError](err); ok {
		return proxyErr
	}
	if sizeErr, ok := errors.AsType[*h2conn.HeaderSizeError](err); ok {
		return problem.NewRequestError(http.StatusRequestHeaderFieldsTooLarge, fmt.Sprintf(
			"The request's header or trailers have %d bytes, but the service accepts at most %d.", sizeErr.Size, sizeErr.MaxSize))
	}
	streamErr, isReset := errors.AsType[*h2conn.StreamError](err)
	_, isViolation := errors.AsType[*h2conn.ConnError](err)
	switch {
	case errors.Is(err, h2conn.ErrNoMemory):
		return exchange.Internal.Wrap(err)
	case isViolation, isReset && !streamErr.IsRemote:
		return exchange.BadResponse.Wrap(err)
	case t.IsPastGRPCDeadline(monotime.Now()): // The server reset the stream at the client's deadline.
		return exchange.ClientDisconnected.Wrap(err)
	}
	return exchange.Truncated.Wrap(err)
}
