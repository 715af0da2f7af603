package pipeline

import (
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

var hostHeaderName = []byte("Host")

// checkLimits applies the limits that precede the gates: memory, descriptors and max_body.
func (r *request) checkLimits() error {
	// A filter may remove credentials and then reroute the request to a queue.
	if r.route.Config.Queue != "" || slices.ContainsFunc(r.gates, func(g Gate) bool { return g.filter != nil }) {
		saveOriginalHeaders(r.ex) // First, so that the copy is charged to the memory budget.
	}
	if r.route.Resources != nil && r.ex.Peer != nil {
		if err := r.route.Resources.reserve(r.ex); err != nil {
			return err
		}
	}
	return r.limitBody(&r.limitedBody)
}

// saveOriginalHeaders replaces ex.OriginalHeaders with the current headers and Host.
func saveOriginalHeaders(ex *exchange.Exchange) {
	ex.OriginalHeaders = append(ex.OriginalHeaders[:0], ex.Headers...)
	ex.OriginalHeaders.Add(hostHeaderName, ex.Host)
}

// limitBody applies the route's max_body. It wraps a body of unknown length in limited.
func (r *request) limitBody(limited *limitedBody) error {
	ex, route := r.ex, r.route
	switch maxSize := int64(route.Config.MaxBody); {
	case maxSize <= 0 || route.isJobsRoute:
	case ex.BodyLength > maxSize:
		return ex.Refuse(exchange.Verdict{Action: exchange.Shed, Status: http.StatusRequestEntityTooLarge, Cause: exchange.Cause{
			Gate: "max_body", Reason: "body too large", Value: float64(ex.BodyLength), Threshold: float64(maxSize),
		}})
	case ex.BodyLength == httpmsg.UnknownLength:
		*limited = limitedBody{source: ex.Body, maxSize: maxSize}
		ex.Body = limited
	}
	return nil
}

// A limitedBody fails once a body of unknown length exceeds maxSize bytes.
type limitedBody struct {
	source        io.Reader
	size, maxSize int64
}

func (b *limitedBody) Read(p []byte) (int, error) {
	n, err := b.source.Read(p)
	b.size += int64(n)
	if b.size > b.maxSize {
		return 0, exchange.BodyTooLarge.Wrap(fmt.Errorf("request body exceeds the route's max_body of %d bytes", b.maxSize))
	}
	return n, err
}
