package foreign

import (
	"strconv"

	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

// A BodyLimit truncates an upstream's response body to the Content-Length that a plugin declared. Traefik and
// Envoy send that header as written, so a WAF blocks a response by setting it to 0. The zero value is unlimited.
type BodyLimit struct {
	IsSet          bool
	remainingBytes int64
}

// NewBodyLimit returns the limit that h declares. It is not set unless the plugin
// wrote a Content-Length that may be less than receivedLength, the upstream's.
func NewBodyLimit(h *HeaderMap, receivedLength int64) BodyLimit {
	text, found := h.Headers.Get(contentLength)
	if !h.IsEdited || !found {
		return BodyLimit{}
	}
	declared, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil || declared < 0 || declared >= receivedLength && receivedLength != httpmsg.UnknownLength {
		return BodyLimit{}
	}
	return BodyLimit{IsSet: true, remainingBytes: declared}
}

// TruncateLength returns the length of a body of length bytes after truncation. length may be UnknownLength.
func (l *BodyLimit) TruncateLength(length int64) int64 {
	if l.IsSet && (l.remainingBytes == 0 || l.remainingBytes < length) {
		return l.remainingBytes
	}
	return length
}

// Truncate returns the part of the next chunk that is within the limit.
func (l *BodyLimit) Truncate(chunk []byte) []byte {
	if l.IsSet {
		chunk = chunk[:min(int64(len(chunk)), l.remainingBytes)]
		l.remainingBytes -= int64(len(chunk))
	}
	return chunk
}
