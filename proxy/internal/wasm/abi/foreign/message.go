package foreign

import (
	"bytes"
	"net/http"
	"strconv"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/listener/clientconn"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/router"
	"github.com/tidegate/tidegate/proxy/internal/platform/http1"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

const contentLength = "content-length"

// Read-only names and values shared by all header maps.
var (
	methodName, pathName, schemeName, statusName = []byte(Method), []byte(Path), []byte(Scheme), []byte(Status)
	authorityName, contentLengthName             = []byte(Authority), []byte(contentLength)
	connectionName, upgradeName                  = []byte("connection"), []byte("upgrade")
	schemeHTTP, schemeHTTPS                      = []byte("http"), []byte("https")
)

// LoadRequest fills an empty h from ex's request, without copying bytes.
func (h *HeaderMap) LoadRequest(ex *exchange.Exchange) {
	scheme := schemeHTTP
	if ex.TLS {
		scheme = schemeHTTPS
	}
	h.Headers.Add(authorityName, ex.Host)
	h.Headers.Add(pathName, ex.Target)
	h.Headers.Add(methodName, ex.Method)
	h.Headers.Add(schemeName, scheme)
	if ex.Body != nil || ex.EmptyBody {
		h.setNumber(ex, contentLengthName, ex.BodyLength)
	}
	if ex.Upgrade != nil {
		h.Headers.Add(connectionName, upgradeName)
		h.Headers.Add(upgradeName, ex.Upgrade)
	}
	h.Headers = append(h.Headers, ex.Headers...)
}

// LoadResponse adds header's status, length and headers to h, without copying bytes.
func (h *HeaderMap) LoadResponse(ex *exchange.Exchange, header *httpmsg.ResponseHeader) {
	h.setNumber(ex, statusName, int64(header.Status))
	h.setNumber(ex, contentLengthName, header.BodyLength)
	h.Headers = append(h.Headers, header.Headers...)
}

func (h *HeaderMap) setNumber(ex *exchange.Exchange, name []byte, n int64) {
	const maxDigits = 19
	if n != httpmsg.UnknownLength {
		h.Headers.Set(name, strconv.AppendInt(ex.AllocateInArena(maxDigits), n, 10))
	}
}

// SetStatus sets :status. It returns an error unless code is from 200 to 599.
func (h *HeaderMap) SetStatus(code uint32) error {
	var digits [10]byte
	return h.Set(statusName, strconv.AppendUint(digits[:0], uint64(code), 10))
}

// Status returns the value of :status, or 200 if it is not set.
func (h *HeaderMap) Status() int {
	if text, found := h.Headers.Get(Status); found {
		return 100*int(text[0]-'0') + 10*int(text[1]-'0') + int(text[2]-'0')
	}
	return http.StatusOK
}

// HasContentLength reports whether Content-Length is present and equal to n.
// A plugin removes or changes that header to signal that it will resize the body.
func (h *HeaderMap) HasContentLength(n int64) bool {
	var digits [20]byte
	text, found := h.Headers.Get(contentLength)
	return found && bytes.Equal(text, strconv.AppendInt(digits[:0], n, 10))
}

// AppendEndToEnd appends h's end-to-end headers to headers. It omits pseudo-headers and the
// framing and hop-by-hop headers that the proxy controls, even if the plugin wrote them.
func (h *HeaderMap) AppendEndToEnd(headers httpmsg.Headers) httpmsg.Headers {
	for _, f := range h.Headers {
		if !IsPseudo(f.Name) && !http1.IsReserved(f.Name) {
			headers = append(headers, f)
		}
	}
	return headers
}

// ApplyToRequest copies h's edits to ex, validating and normalizing the target
// as for a client's request. With isRerouting, a changed method, host or path selects the route again.
func (h *HeaderMap) ApplyToRequest(ex *exchange.Exchange, isRerouting bool) error {
	if !h.IsEdited {
		return nil
	}
	if _, found := h.Headers.Get(upgradeName); !found {
		ex.Upgrade = nil
	}
	oldMethod, oldHost, oldPath := ex.Method, ex.Host, ex.RawPath
	ex.Method, _ = h.Headers.Get(Method)
	ex.Host, _ = h.Headers.Get(Authority)
	ex.Headers, ex.Query = h.AppendEndToEnd(ex.Headers[:0]), nil
	target, _ := h.Headers.Get(Path)
	if err := clientconn.SetTarget(ex, target); err != nil {
		return err
	}
	router.NormalizePath(ex)
	isSameDestination := bytes.Equal(ex.Method, oldMethod) && bytes.Equal(ex.Host, oldHost) && bytes.Equal(ex.RawPath, oldPath)
	ex.NeedsRouting = isRerouting && !isSameDestination
	return nil
}

// BuildReply returns the header of a plugin's local reply. It reuses buffer for the headers.
func (h *HeaderMap) BuildReply(bodyLength int64, buffer httpmsg.Headers) httpmsg.ResponseHeader {
	return httpmsg.ResponseHeader{Status: h.Status(), Headers: h.AppendEndToEnd(buffer[:0]), BodyLength: bodyLength}
}

// BuildResponse returns original, from which h was loaded, with h's edits. It reuses buffer for the headers.
func (h *HeaderMap) BuildResponse(original *httpmsg.ResponseHeader, buffer httpmsg.Headers) httpmsg.ResponseHeader {
	header := h.BuildReply(original.BodyLength, buffer)
	switch {
	case header.Status == original.Status || original.Status == http.StatusSwitchingProtocols:
		header.Status, header.Reason = original.Status, original.Reason
	case !http1.AllowsBody(original.Status):
		header.BodyLength = 0 // No body follows, even if a 304 declared a length.
	}
	return header
}
