package upstream

import (
	"errors"
	"net/http"
	"strconv"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

// applyMaxForwards decrements the Max-Forwards header of an OPTIONS or TRACE
// request (RFC 9110, 7.6.2). It returns false if the value is zero, which makes
// the proxy the final recipient. A malformed value is forwarded unchanged.
func applyMaxForwards(ex *exchange.Exchange) (mayForward bool) {
	if string(ex.Method) != http.MethodOptions && string(ex.Method) != http.MethodTrace {
		return true
	}
	for i, header := range ex.Headers {
		if !header.HasName("Max-Forwards") {
			continue
		}
		count, err := strconv.ParseUint(string(header.Value), 10, 31) // Out of range, it returns the maximum.
		if errors.Is(err, strconv.ErrSyntax) {
			continue
		}
		if count == 0 {
			return false
		}
		ex.Headers[i].Value = strconv.AppendUint(ex.AllocateInArena(len(header.Value)), count-1, 10)
	}
	return true
}

// respondAsFinalRecipient responds to OPTIONS, and rejects TRACE: reflecting the
// request would disclose the headers that the route has added.
func respondAsFinalRecipient(ex *exchange.Exchange, w exchange.ResponseWriter) error {
	header := httpmsg.ResponseHeader{Status: http.StatusOK}
	if string(ex.Method) == http.MethodTrace {
		header.Status = http.StatusMethodNotAllowed
		header.Headers.Add([]byte("Allow"), []byte(http.MethodOptions))
	}
	return exchange.WriteResponse(w, &header, nil, nil)
}
