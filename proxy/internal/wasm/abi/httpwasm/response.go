package httpwasm

import (
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
	"github.com/tidegate/tidegate/proxy/internal/wasm/abi/foreign"
)

var errRefused = exchange.Internal.Wrap(errors.New("a plugin failed on the response"))

// filterResponseHeader calls handle_response and returns the header to send. It releases
// the instance before the header is sent, so that a slow body does not hold one.
func (c *call) filterResponseHeader(header *httpmsg.ResponseHeader) (*httpmsg.ResponseHeader, error) {
	c.received = header
	if c.handleResponse(false) != nil { // The pool records the error.
		c.refusal = c.env.ApplyOnError()
		if c.refusal.Action != exchange.Admit {
			return nil, errRefused
		}
		c.discardResponseEdits()
	}
	if !c.response.isReplaced {
		c.limit = foreign.NewBodyLimit(&c.headerMaps[responseHeaders], header.BodyLength)
	}
	if c.response.isOverread && !c.isResponseBlocked(header.Status) {
		err := fmt.Errorf("plugin %s read past the first %v of a response body; raise max_body", c.env.Name, c.env.MaxBody)
		if c.env.OnError != "admit" {
			return nil, exchange.BadResponse.Wrap(err)
		}
		c.env.ReportUnsupported("a response body larger than max_body")
		c.discardResponseEdits()
	}
	if !c.headerMaps[responseHeaders].IsEdited && !c.headerMaps[responseTrailers].IsEdited {
		return header, nil
	}
	c.edited = c.getHeaderMap(responseHeaders).BuildResponse(header, c.headerBuffer)
	c.headerBuffer = c.edited.Headers
	if c.headerMaps[responseTrailers].IsEdited {
		c.edited.BodyLength = httpmsg.UnknownLength
	}
	c.edited.BodyLength = c.limit.TruncateLength(c.edited.BodyLength)
	return &c.edited, nil
}

// isResponseBlocked reports whether the guest withheld the upstream's body: by declaring a
// length of 0, or by replacing the body and changing upstreamStatus to an error status.
func (c *call) isResponseBlocked(upstreamStatus int) bool {
	if !c.response.isReplaced {
		return c.limit.TruncateLength(httpmsg.UnknownLength) == 0
	}
	h := c.getHeaderMap(responseHeaders)
	return h.HasContentLength(0) || h.Status() != upstreamStatus && h.Status() >= http.StatusBadRequest
}

// discardResponseEdits leaves the response as the upstream sent it, for on_error = "admit".
func (c *call) discardResponseEdits() {
	c.response, c.limit = body{}, foreign.BodyLimit{}
	c.headerMaps[responseHeaders].IsEdited = false
	c.headerMaps[responseTrailers].IsEdited = false
}

// sendCaptured passes the fully buffered response through the guest and sends the result.
func (c *call) sendCaptured() error {
	content, trailers := c.capture.Body, c.capture.Trailers
	c.response.buffered, c.response.isComplete = content, true
	h := c.getHeaderMap(responseTrailers)
	h.Headers = append(h.Headers, trailers...)
	header, err := c.filterResponseHeader(&c.capture.Header)
	if err != nil {
		return err
	}
	if h.IsEdited {
		trailers = h.AppendEndToEnd(nil)
	}
	content = c.limit.Truncate(content)
	if c.response.isReplaced {
		content = c.response.written
	}
	if c.response.isReplaced || len(content) > 0 { // An empty body may be a HEAD response, which keeps its length.
		header.BodyLength = foreign.BodyLength(content, trailers)
	}
	return exchange.WriteResponse(c.w, header, content, trailers)
}

// sendProxyResponse is sendCaptured for a refusal or error response of the proxy's own.
func (c *call) sendProxyResponse(response *exchange.Capture) error {
	c.capture = response
	return c.sendCaptured()
}

// sendPartialCapture passes the first max_body bytes of a larger response through
// the guest and sends the result. The rest of the body is then streamed.
func (c *call) sendPartialCapture() error {
	capture := c.capture
	c.capture = nil
	c.response.buffered = capture.Body[:c.env.MaxBody]
	header, err := c.filterResponseHeader(&capture.Header)
	if err != nil {
		return err
	}
	content := c.limit.Truncate(capture.Body)
	if c.response.isReplaced {
		content, c.isBodyDiscarded = c.response.written, true
		header.BodyLength = int64(len(content))
	}
	if err := c.w.WriteHeader(header); err != nil {
		return err
	}
	_, err = c.w.Write(content)
	return err
}

// destination returns the capture buffer if the response is buffered, and the client's writer otherwise.
func (c *call) destination() exchange.ResponseWriter {
	if c.capture != nil {
		return c.capture
	}
	return c.w
}

func (c *call) WriteInformational(header *httpmsg.ResponseHeader) error {
	return c.w.WriteInformational(header)
}

func (c *call) WriteHeader(header *httpmsg.ResponseHeader) (err error) {
	c.hasResponse = true
	if len(c.prefix) > 0 && header.BodyLength != httpmsg.UnknownLength {
		longer := *header
		longer.BodyLength += int64(len(c.prefix))
		header = &longer
	}
	if c.capture == nil {
		if header, err = c.filterResponseHeader(header); err != nil {
			return err
		}
	}
	if err = c.destination().WriteHeader(header); err == nil && len(c.prefix) > 0 {
		_, err = c.Write(c.prefix)
	}
	return err
}

func (c *call) Write(p []byte) (_ int, err error) {
	switch {
	case c.capture != nil:
		c.capture.Body = append(c.capture.Body, p...)
		if int64(len(c.capture.Body)) > int64(c.env.MaxBody) {
			err = c.sendPartialCapture()
		}
	case !c.isBodyDiscarded:
		_, err = c.w.Write(c.limit.Truncate(p))
	}
	return len(p), err
}

func (c *call) Flush() error { return c.destination().Flush() }

func (c *call) End(trailers httpmsg.Headers) error {
	if h := &c.headerMaps[responseTrailers]; h.IsEdited && c.capture == nil {
		trailers = append(h.AppendEndToEnd(nil), trailers...)
	}
	return c.destination().End(trailers)
}

func (c *call) Upgrade(header *httpmsg.ResponseHeader, protocol []byte) (net.Conn, error) {
	c.capture, c.hasResponse = nil, true
	header, err := c.filterResponseHeader(header)
	if err != nil {
		return nil, err
	}
	return foreign.Upgrade(c.w, header, protocol)
}

func (c *call) Splice(src net.Conn, n int64) (int64, error) {
	if splicer, ok := c.destination().(exchange.Splicer); ok && !c.limit.IsSet && !c.isBodyDiscarded {
		return splicer.Splice(src, n)
	}
	return 0, errors.ErrUnsupported
}
