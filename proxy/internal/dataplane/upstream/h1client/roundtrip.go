package h1client

import (
	"context"
	"math/rand/v2"
	"net/http"
	"sync"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/upstream/transport"
	"github.com/tidegate/tidegate/proxy/internal/platform/http1"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
	"github.com/tidegate/tidegate/proxy/internal/platform/readbuf"
)

// A roundTrip is one attempt on one connection. It is pooled with its buffers.
type roundTrip struct {
	attemptState
	shardHint    uint32 // Selects its shard in every connection pool.
	writeBuffer  []byte // The request header, and the body unless that is streamed.
	readBuffer   readbuf.Buffer
	hop          http1.Hop // The response's framing and hop-by-hop headers.
	chunkDecoder http1.ChunkDecoder
}

// attemptState is the part of a roundTrip that starts from zero for each attempt.
type attemptState struct {
	*transport.Request
	client *Client
	conn   *Conn

	uploadDone chan struct{} // Closed when the goroutine that streams the body has ended; nil without one.
	uploadErr  error         // Why that goroutine stopped early; valid once uploadDone is closed.

	isNotReusable bool  // The connection must not carry another request.
	isHalfClosed  bool  // The server has been told that no client waits for the response.
	hasReadFailed bool  // The server has closed or reset the connection.
	remainingSize int64 // Of a response body with a Content-Length.
}

var roundTrips = sync.Pool{New: func() any {
	return &roundTrip{shardHint: rand.Uint32(), readBuffer: readbuf.Buffer{IsBulk: true}}
}}

// newRoundTrip returns an attempt at r on conn, or on one of client's connections if conn is nil.
func newRoundTrip(client *Client, conn *Conn, r *transport.Request) *roundTrip {
	t := roundTrips.Get().(*roundTrip)
	t.Request, t.client, t.conn = r, client, conn
	return t
}

// run makes the attempt, and then recycles t unless t has become the request's Drainer.
func (t *roundTrip) run() error {
	defer func() {
		if t.Drainer == nil {
			t.Close()
		}
	}()
	if err := t.acquireConn(); err != nil {
		return err
	}
	err := t.sendAndRelay()
	if err == nil {
		t.releaseConn()
	} else if t.shouldDrain(err) {
		t.Drainer = t
	}
	return err
}

// acquireConn sets t.conn, unless it is set already.
func (t *roundTrip) acquireConn() error {
	if t.conn == nil {
		t.conn = t.client.takeIdleConn(t.Request, t.shardHint)
	}
	if t.conn == nil {
		conn, err := t.client.dial(t.Request)
		if err != nil {
			return err
		}
		t.conn = conn
	}
	t.conn.isPrivate = t.conn.isPrivate || transport.HasConnectionAuth(t.Exchange.Headers)
	return nil
}

func (t *roundTrip) sendAndRelay() error {
	t.writeBuffer = t.appendRequest(t.writeBuffer[:0])
	t.Progress = transport.Sent
	if t.IsBodyStreamed {
		return t.relayWhileUploading()
	}
	t.conn.socket.SetWriteInstant(t.GetHeaderDeadline())
	_, err := t.conn.stream.Write(t.writeBuffer)
	t.isNotReusable = err != nil // The server may still have responded before it stopped reading.
	return t.relayResponse(t.StartedAt)
}

// releaseConn hands the connection over for reuse after a complete response, if it is reusable.
func (t *roundTrip) releaseConn() {
	if t.isNotReusable || t.isHalfClosed || t.readBuffer.Len() > 0 {
		return
	}
	conn := t.conn
	t.conn = nil
	conn.idleSince = max(t.Exchange.RespondedAt, t.GetSilenceStart())
	if conn.isPrivate {
		t.client.putPrivateConn(t.Exchange, conn)
	} else {
		t.client.idle.put(t.shardHint, conn)
	}
}

// shouldDrain reports whether the service may still be working on an attempt that ended with err and holds a permit.
func (t *roundTrip) shouldDrain(err error) bool {
	code := transport.GetErrorCode(err)
	isAbandoned := code == exchange.ResponseTimeout || code == exchange.ClientDisconnected && (t.isHalfClosed || !t.IsDelivering())
	return isAbandoned && !t.hasReadFailed && t.HasPermit()
}

// Drain implements transport.Drainer. It ignores errors: a complete response releases the permit itself.
func (t *roundTrip) Drain(ctx context.Context) {
	context.AfterFunc(ctx, t.conn.Close)
	t.halfClose()
	if t.Exchange.RespondedAt == 0 {
		_ = t.relayResponse(monotime.Now())
	} else {
		_ = t.relayBody()
	}
}

// Close closes the connection unless it has been handed over, and recycles t.
func (t *roundTrip) Close() {
	if t.conn != nil {
		t.conn.Close()
	}
	if t.readBuffer.Len() > 0 || t.readBuffer.Cap() > readbuf.DefaultSize {
		t.readBuffer.Release()
	}
	t.attemptState = attemptState{}
	roundTrips.Put(t)
}

// appendRequest appends the request header, and the body unless that is streamed.
func (t *roundTrip) appendRequest(out []byte) []byte {
	ex := t.Exchange
	out = http1.AppendRequestLine(out, ex.Method, ex.Target)
	out = http1.AppendHeader(out, "Host", t.GetHost())
	out = http1.AppendHeaders(out, ex.Headers)
	if offer := t.getUpgradeOffer(); offer != nil {
		out = http1.AppendUpgrade(out, offer)
	} else if ex.AcceptsTrailers {
		out = append(out, "TE: trailers\r\nConnection: TE\r\n"...)
	}
	switch {
	case ex.Body == nil && needsZeroContentLength(ex):
		out = http1.AppendContentLength(out, 0)
	case ex.Body == nil:
	case ex.BodyLength == httpmsg.UnknownLength:
		out = append(out, http1.ChunkedHeader...)
	default:
		out = http1.AppendContentLength(out, ex.BodyLength)
	}
	return append(append(out, http1.CRLF...), t.Body...)
}

// needsZeroContentLength reports whether a request without a body is sent with "Content-Length: 0". An HTTP/1
// client's choice is kept. For other requests the method decides, since servers may require a length.
func needsZeroContentLength(ex *exchange.Exchange) bool {
	if ex.EmptyBody || ex.Peer != nil && ex.Protocol != exchange.HTTP2 {
		return ex.EmptyBody
	}
	method := string(ex.Method)
	return method == http.MethodPost || method == http.MethodPut || method == http.MethodPatch
}
