package http1

import (
	"errors"

	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

// A Hop holds a message's hop-by-hop and framing headers, which are not forwarded. Its
// slices point into the parsed input.
type Hop struct {
	Length  int64 // From Content-Length, or httpmsg.UnknownLength.
	Chunked bool

	Close     bool // Connection has "close".
	KeepAlive bool // Connection has "keep-alive", which matters to HTTP/1.0.
	// Upgrade is the value of the Upgrade header, if Connection lists it.
	Upgrade []byte

	// The next three are for requests. Host is nil if there was no such header.
	Host            []byte
	Expect          []byte
	AcceptsTrailers bool // TE has "trailers".

	hasUpgradeOption  bool     // Connection has "upgrade".
	connectionHeaders [][]byte // Connection's other options, which are header names.
}

// A headerKind identifies a reserved header.
type headerKind uint8

const (
	kindEndToEnd headerKind = iota
	kindDropped
	kindHost
	kindContentLength
	kindTransferEncoding
	kindConnection
	kindUpgrade
	kindTE
	kindExpect
)

type reservedHeader struct {
	name string
	kind headerKind
}

// reservedByLength is indexed by the length of the name, which alone excludes most names.
var reservedByLength = func() (table [len("proxy-authorization") + 1][]reservedHeader) {
	for _, header := range []reservedHeader{
		{"host", kindHost}, {"content-length", kindContentLength}, {"transfer-encoding", kindTransferEncoding},
		{"connection", kindConnection}, {"upgrade", kindUpgrade}, {"te", kindTE}, {"expect", kindExpect},
		{"keep-alive", kindDropped}, {"proxy-connection", kindDropped}, {"http2-settings", kindDropped},
		{"proxy-authenticate", kindDropped}, {"proxy-authorization", kindDropped},
	} {
		table[len(header.name)] = append(table[len(header.name)], header)
	}
	return table
}()

func getHeaderKind(name []byte) headerKind {
	if len(name) < len(reservedByLength) {
		for _, header := range reservedByLength[len(name)] {
			if name[0]|0x20 == header.name[0] && httpmsg.EqualFold(name, header.name) {
				return header.kind
			}
		}
	}
	return kindEndToEnd
}

// IsReserved reports whether a header must not appear in httpmsg.Headers: Host, Expect,
// framing and hop-by-hop headers.
func IsReserved[T string | []byte](name T) bool { return getHeaderKind([]byte(name)) != kindEndToEnd }

// AllowsBody reports whether a response with this status can have a body.
func AllowsBody(status int) bool { return status >= 200 && status != 204 && status != 304 }

// maxConnectionHeaders bounds the header names in Connection, each of which is compared
// with every header.
const maxConnectionHeaders = 64

var (
	errDuplicateHost    = errors.New("there is more than one Host header")
	errDuplicateLength  = errors.New("there is more than one Content-Length")
	errLength           = errors.New("the Content-Length is not a number")
	errTransferEncoding = errors.New(`the Transfer-Encoding is not just "chunked"`)
	errFraming          = errors.New("there are both Content-Length and Transfer-Encoding")
	errTooManyOptions   = errors.New("the Connection header lists more than 64 headers")
)

// addHeader records a reserved header.
func (h *Hop) addHeader(kind headerKind, value []byte, sender peerRole) error {
	switch kind {
	case kindHost:
		if h.Host != nil {
			return errDuplicateHost
		}
		h.Host = value
	case kindContentLength:
		return h.parseContentLength(value, sender)
	case kindTransferEncoding:
		// A server and its framework may both add the header, yet encode the body only once.
		if !httpmsg.EqualFold(value, "chunked") || h.Chunked && sender == roleClient {
			return errTransferEncoding
		}
		h.Chunked = true
	case kindConnection:
		return h.parseConnection(value)
	case kindUpgrade:
		if h.Upgrade == nil {
			h.Upgrade = value
		}
	case kindTE:
		h.AcceptsTrailers = h.AcceptsTrailers || HasToken(value, "trailers")
	case kindExpect:
		h.Expect = value
	}
	return nil
}

func (h *Hop) parseContentLength(value []byte, sender peerRole) error {
	const maxDigits = 18 // Any such number fits an int64.
	if len(value) == 0 || len(value) > maxDigits {
		return errLength
	}
	var length int64
	for _, c := range value {
		if c < '0' || c > '9' {
			return errLength
		}
		length = length*10 + int64(c-'0')
	}
	if h.Length != httpmsg.UnknownLength && (sender == roleClient || length != h.Length) {
		return errDuplicateLength
	}
	h.Length = length
	return nil
}

func (h *Hop) parseConnection(value []byte) error {
	for token := range Tokens(value) {
		switch {
		case httpmsg.EqualFold(token, "keep-alive"):
			h.KeepAlive = true
		case httpmsg.EqualFold(token, "close"):
			h.Close = true
		case httpmsg.EqualFold(token, "upgrade"):
			h.hasUpgradeOption = true
		case len(h.connectionHeaders) == maxConnectionHeaders:
			return errTooManyOptions
		case getHeaderKind(token) == kindEndToEnd:
			h.connectionHeaders = append(h.connectionHeaders, token)
		}
	}
	return nil
}

// finishParsing applies the rules that depend on all headers.
func (h *Hop) finishParsing(headers *httpmsg.Headers, sender peerRole) error {
	if h.Chunked && h.Length != httpmsg.UnknownLength {
		if sender == roleClient {
			return errFraming
		}
		h.Length, h.Close = httpmsg.UnknownLength, true // RFC 9112, 6.3.
	}
	if !h.hasUpgradeOption {
		h.Upgrade = nil
	}
	for _, name := range h.connectionHeaders {
		headers.Remove(name)
	}
	return nil
}
