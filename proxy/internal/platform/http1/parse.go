package http1

import (
	"bytes"
	"errors"

	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

// ErrIncomplete means that the input is valid so far, and that more is needed.
var ErrIncomplete = errors.New("the message is incomplete")

var (
	errHeaderName  = errors.New("a header name is malformed")
	errHeaderValue = errors.New("a header value contains a control character")
	errLineEnd     = errors.New("a line does not end with CR LF")
	errFolded      = errors.New("a header is folded over several lines")
	errStatusLine  = errors.New("the response does not start with an HTTP/1 status line")
)

// A peerRole selects how strict parsing is. A client's message must be unambiguous, since
// a proxy in front of this one may have parsed it too. A server's errors are repaired
// where RFC 9112 allows it, since its header is serialized again.
type peerRole uint8

const (
	roleClient peerRole = iota
	roleServer
)

// ParseRequestHeaders parses a request's header lines, with their closing empty line. It
// appends the end-to-end headers to headers, in their order and case and as slices of
// block, and describes the others in hop. Its errors quote no input, and mean status 400.
func ParseRequestHeaders(block []byte, headers *httpmsg.Headers, hop *Hop) error {
	if len(block) == 0 {
		block = []byte("\r\n")
	}
	_, err := parseHeaders(block, headers, hop, roleClient)
	return err
}

// ParseResponseHeader parses the status line and headers at the start of input, and
// returns their size or ErrIncomplete. header.Headers reuses its capacity and points into
// input, where folded lines are joined in place.
func ParseResponseHeader(input []byte, header *httpmsg.ResponseHeader, hop *Hop) (size int, err error) {
	start, isHTTP10, err := parseStatusLine(input, header)
	if err != nil {
		return 0, err
	}
	header.Headers = header.Headers[:0]
	size, err = parseHeaders(input[start:], &header.Headers, hop, roleServer)
	if err != nil {
		return 0, err
	}
	header.BodyLength = hop.Length
	hop.Close = hop.Close || isHTTP10 && (!hop.KeepAlive || hop.Chunked)
	return start + size, nil
}

// parseStatusLine returns the line's size, and whether the version is HTTP/1.0.
func parseStatusLine(input []byte, header *httpmsg.ResponseHeader) (size int, isHTTP10 bool, err error) {
	const version, minLength = "HTTP/1.", len("HTTP/1.1 200")
	if n := min(len(input), len(version)); string(input[:n]) != version[:n] {
		return 0, false, errStatusLine
	}
	end := bytes.IndexByte(input, '\n')
	if end < 0 {
		return 0, false, ErrIncomplete
	}
	line := bytes.TrimSuffix(input[:end], []byte("\r"))
	if len(line) < minLength || line[7]-'0' > 9 || line[8] != ' ' || len(line) > minLength && line[minLength] != ' ' {
		return 0, false, errStatusLine
	}
	hundreds, tens, units := line[9]-'0', line[10]-'0', line[11]-'0'
	header.Status = int(hundreds)*100 + int(tens)*10 + int(units)
	header.Reason = trimWhitespace(line[minLength:])
	if hundreds == 0 || max(hundreds, tens, units) > 9 || !IsValidValue(header.Reason) {
		return 0, false, errStatusLine
	}
	return end + 1, line[7] == '0', nil
}

// parseHeaders parses lines up to an empty one, and returns their size including it.
func parseHeaders(input []byte, headers *httpmsg.Headers, hop *Hop, sender peerRole) (size int, err error) {
	*hop = Hop{Length: httpmsg.UnknownLength, connectionHeaders: hop.connectionHeaders[:0]}
	for {
		rest := input[size:]
		if len(rest) == 0 || rest[0] == '\r' || rest[0] == '\n' {
			n, err := parseLineEnd(rest, sender)
			if err != nil {
				return 0, err
			}
			return size + n, hop.finishParsing(headers, sender)
		}
		name, start, err := parseName(rest, sender)
		if err != nil {
			return 0, err
		}
		value, n, err := parseValue(rest[start:], sender)
		if err != nil {
			return 0, err
		}
		size += start + n
		if kind := getHeaderKind(name); kind == kindEndToEnd {
			headers.Add(name, value)
		} else if err := hop.addHeader(kind, value, sender); err != nil {
			return 0, err
		}
	}
}

// parseName returns a line's name, and its size with the colon.
func parseName(line []byte, sender peerRole) (name []byte, size int, err error) {
	end := getTokenLength(line)
	colon := end
	for sender == roleServer && colon < len(line) && isWhitespace(line[colon]) {
		colon++
	}
	switch {
	case end > 0 && colon == len(line):
		return nil, 0, ErrIncomplete
	case end == 0 || line[colon] != ':':
		return nil, 0, errHeaderName
	}
	return line[:end:end], colon + 1, nil
}

// parseValue returns the value that starts input, and the size of its lines.
func parseValue(input []byte, sender peerRole) (value []byte, size int, err error) {
	for {
		end := size + getTextLength(input[size:])
		n, err := parseLineEnd(input[end:], sender)
		if err != nil {
			return nil, 0, err
		}
		size = end + n
		switch {
		case size == len(input):
			return nil, 0, ErrIncomplete
		case !isWhitespace(input[size]):
			value = trimWhitespace(input[:end])
			return value[:len(value):len(value)], size, nil
		case sender == roleClient:
			return nil, 0, errFolded
		}
		copy(input[end:size], "  ")
	}
}

// parseLineEnd returns the size of the line ending that must start input.
func parseLineEnd(input []byte, sender peerRole) (int, error) {
	switch {
	case len(input) >= 2 && input[0] == '\r' && input[1] == '\n':
		return 2, nil
	case len(input) == 0 || len(input) == 1 && input[0] == '\r':
		return 0, ErrIncomplete
	case input[0] != '\n':
		return 0, errHeaderValue
	case sender == roleClient:
		return 0, errLineEnd
	}
	return 1, nil
}
