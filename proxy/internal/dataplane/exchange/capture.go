package exchange

import (
	"fmt"

	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

// A Capture is a ResponseWriter that keeps the whole response in memory.
type Capture struct {
	// Limit is the largest body accepted, in bytes.
	Limit int64

	Header   httpmsg.ResponseHeader
	Body     []byte
	Trailers httpmsg.Headers
}

// WriteInformational discards the header.
func (c *Capture) WriteInformational(*httpmsg.ResponseHeader) error { return nil }

// WriteHeader keeps a copy of the header.
func (c *Capture) WriteHeader(header *httpmsg.ResponseHeader) error {
	c.Header = header.Clone()
	return nil
}

// Write appends to Body, or returns a *ProxyError if that would exceed Limit.
func (c *Capture) Write(p []byte) (int, error) {
	if int64(len(c.Body)+len(p)) > c.Limit {
		return 0, BadResponse.Wrap(fmt.Errorf("response body is larger than %d bytes", c.Limit))
	}
	c.Body = append(c.Body, p...)
	return len(p), nil
}

// Flush does nothing.
func (c *Capture) Flush() error { return nil }

// End keeps a copy of the trailers.
func (c *Capture) End(trailers httpmsg.Headers) error {
	c.Trailers = trailers.Clone()
	return nil
}

// WriteResponse writes a whole response.
func WriteResponse(w ResponseWriter, header *httpmsg.ResponseHeader, body []byte, trailers httpmsg.Headers) error {
	if err := w.WriteHeader(header); err != nil {
		return err
	}
	if _, err := w.Write(body); err != nil {
		return err
	}
	return w.End(trailers)
}
