package h2conn

import (
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/net/http2/hpack"

	"github.com/tidegate/tidegate/proxy/internal/platform/http1"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

// A Field is a received header with a valid, lowercase name and a valid value.
type Field = hpack.HeaderField

// A Header is a received request or response header that is well-formed (RFC 9113, 8.1.1).
type Header struct {
	Method, Scheme, Authority, Path string
	Protocol                        string // Of an extended CONNECT (RFC 8441).
	Status                          int
	Fields                          []Field // In order, without pseudo-headers.
	EndsStream                      bool
	// IsTruncated marks a request that exceeds the size limit. Its other members are incomplete.
	IsTruncated bool

	pseudoFields     uint8 // A set of the constants below.
	contentLength    int64
	hasContentLength bool
}

const (
	pseudoMethod = 1 << iota
	pseudoScheme
	pseudoAuthority
	pseudoPath
	pseudoProtocol
	pseudoStatus
)

func (h *Header) reset() { *h = Header{Fields: resetFields(h.Fields)} }

// GetContentLength returns the Content-Length, or httpmsg.UnknownLength. The stream is reset
// if its DATA frames add up to another size.
func (h *Header) GetContentLength() int64 {
	if !h.hasContentLength {
		return httpmsg.UnknownLength
	}
	return h.contentLength
}

// IsInterim reports whether h is a 1xx response.
func (h *Header) IsInterim() bool { return h.Status < http.StatusOK }

func (h *Header) allowsBody() bool { return http1.AllowsBody(h.Status) }

func (h *Header) add(field Field) *StreamError {
	switch {
	case !http1.IsValidValue(field.Value):
		return newMalformedError("header %.64q has a control character in its value", field.Name)
	case field.IsPseudo():
		return h.addPseudo(field)
	case !isLowercaseToken(field.Name):
		return newMalformedError("header name %.64q is not a lowercase token", field.Name)
	case field.Name == "content-length":
		length, err := strconv.ParseUint(field.Value, 10, 63)
		if err != nil || h.hasContentLength && int64(length) != h.contentLength {
			return newMalformedError("content-length %.64q is not a number, or differs from an earlier one", field.Value)
		}
		h.contentLength, h.hasContentLength = int64(length), true
	}
	h.Fields = append(h.Fields, field)
	return nil
}

var isLowercaseTokenByte = func() (table [256]bool) {
	for _, c := range "!#$%&'*+-.^_`|~0123456789abcdefghijklmnopqrstuvwxyz" {
		table[c] = true
	}
	return table
}()

func isLowercaseToken(name string) bool {
	for i := range len(name) {
		if !isLowercaseTokenByte[name[i]] {
			return false
		}
	}
	return name != ""
}

func (h *Header) addPseudo(field Field) *StreamError {
	var bit uint8
	switch field.Name {
	case ":method":
		bit, h.Method = pseudoMethod, field.Value
	case ":scheme":
		bit, h.Scheme = pseudoScheme, field.Value
	case ":authority":
		bit, h.Authority = pseudoAuthority, field.Value
	case ":path":
		bit, h.Path = pseudoPath, field.Value
	case ":protocol":
		bit, h.Protocol = pseudoProtocol, field.Value
	case ":status":
		status, err := strconv.Atoi(field.Value)
		if err != nil || len(field.Value) != 3 || status < http.StatusContinue {
			return newMalformedError(":status is %.64q, expected three digits", field.Value)
		}
		bit, h.Status = pseudoStatus, status
	}
	if bit == 0 || h.pseudoFields&bit != 0 || len(h.Fields) > 0 {
		return newMalformedError("pseudo-header %.64q is unknown, repeated or follows a regular header", field.Name)
	}
	h.pseudoFields |= bit
	return nil
}

// checkRequest applies RFC 9113, 8.2.2, 8.3.1 and 8.5, and RFC 8441, 4.
func (h *Header) checkRequest() *StreamError {
	isConnect := h.Method == http.MethodConnect
	switch {
	case h.IsTruncated:
		return nil // The handler responds with 431.
	case h.Method == "" || h.pseudoFields&pseudoStatus != 0:
		return newMalformedError("request lacks :method or has :status")
	case h.pseudoFields&pseudoProtocol != 0 && (!isConnect || h.Protocol == ""):
		return newMalformedError(":protocol is empty, or the method is not CONNECT")
	case isConnect && h.Protocol == "":
		if h.pseudoFields != pseudoMethod|pseudoAuthority {
			return newMalformedError("CONNECT lacks :authority, or has :scheme or :path")
		}
	case h.Scheme != "https" && h.Scheme != "http":
		return newMalformedError(":scheme is %.64q, expected http or https", h.Scheme)
	case !strings.HasPrefix(h.Path, "/") && h.Path != "*":
		return newMalformedError(":path is %.64q, expected an absolute path or *", h.Path)
	}
	if h.EndsStream && h.contentLength > 0 {
		return newMalformedError("request has no body, but content-length is %d", h.contentLength)
	}
	for _, field := range h.Fields {
		if isConnectionSpecific(field) {
			return newMalformedError("header %q is specific to an HTTP/1 connection", field.Name)
		}
	}
	return nil
}

func isConnectionSpecific(field Field) bool {
	switch field.Name {
	case "connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade":
		return true
	case "te":
		return field.Value != "" && !strings.EqualFold(field.Value, "trailers")
	}
	return false
}

func (h *Header) checkResponse() *StreamError {
	switch {
	case h.pseudoFields != pseudoStatus:
		return newMalformedError("response lacks :status or has a request's pseudo-header")
	case h.Status == http.StatusSwitchingProtocols || h.IsInterim() && h.EndsStream:
		return newMalformedError("interim response %d ends the stream or switches protocols", h.Status)
	}
	return nil
}

// CopyEndToEnd appends to headers each of fields that is not reserved for one hop. See CopyField.
func CopyEndToEnd(headers httpmsg.Headers, storage []byte, fields []Field) (httpmsg.Headers, []byte) {
	for _, field := range fields {
		if !http1.IsReserved(field.Name) {
			var header httpmsg.Header
			header, storage = CopyField(storage, field)
			headers = append(headers, header)
		}
	}
	return headers, storage
}

// CopyField appends the field's bytes to storage, and returns it as a header that points
// into the result. The name gets its customary HTTP/1 spelling, as in Content-Type.
func CopyField(storage []byte, field Field) (httpmsg.Header, []byte) {
	start := len(storage)
	storage = append(append(storage, field.Name...), field.Value...)
	middle, end := start+len(field.Name), len(storage)
	name := storage[start:middle:middle]
	startsWord := true
	for i, c := range name {
		if startsWord && 'a' <= c && c <= 'z' {
			name[i] -= 'a' - 'A'
		}
		startsWord = c == '-'
	}
	return httpmsg.Header{Name: name, Value: storage[middle:end:end]}, storage
}
