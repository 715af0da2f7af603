package http1

import (
	"errors"
	"io"

	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

// maxSizeLineLength bounds a chunk's size with its extensions, in bytes.
const maxSizeLineLength = 4 << 10

var (
	errChunkSize        = errors.New("a chunk's size is malformed")
	errChunkEnd         = errors.New("a chunk's data does not end with CR LF")
	errTrailersTooLarge = errors.New("the trailers are larger than 32 KiB")
)

// A ChunkDecoder decodes a chunked body without copying it. The zero value is at the
// start of a body.
type ChunkDecoder struct {
	// Trailers are the end-to-end headers after the last chunk. They point into
	// the input of the call that returned io.EOF.
	Trailers httpmsg.Headers

	remaining int64 // Bytes of the current chunk's data that Next has not returned.
	state     chunkState
}

type chunkState uint8

const (
	stateSize chunkState = iota
	stateData
	stateDataEnd
	stateTrailers
)

// Next returns the next segment of data in input, and how many bytes of input it has
// consumed, which the caller must skip whatever the error. It returns data as soon as
// there is any, even from an incomplete chunk. Otherwise it returns ErrIncomplete, io.EOF
// after the body's last byte, or a syntax error. The caller's buffer must be able to hold
// MaxHeaderSize bytes.
func (d *ChunkDecoder) Next(input []byte) (data []byte, consumed int, err error) {
	for n := 0; err == nil; consumed += n {
		rest := input[consumed:]
		switch d.state {
		case stateSize:
			n, err = d.readSize(rest)
		case stateData:
			n = int(min(d.remaining, int64(len(rest))))
			if n == 0 {
				return nil, consumed, ErrIncomplete
			}
			d.remaining -= int64(n)
			if d.remaining == 0 {
				d.state = stateDataEnd
			}
			return rest[:n], consumed + n, nil
		case stateDataEnd:
			n, err = parseChunkLineEnd(rest, errChunkEnd)
			if err == nil {
				d.state = stateSize
			}
		case stateTrailers:
			n, err = d.readTrailers(rest)
		}
	}
	return nil, consumed, err
}

func (d *ChunkDecoder) readSize(input []byte) (int, error) {
	line := input[:getTextLength(input[:min(len(input), maxSizeLineLength)])]
	lineEndSize, err := parseChunkLineEnd(input[len(line):], errChunkSize)
	if err != nil {
		return 0, err
	}
	const maxSizeBeforeShift = 1 << 59 // A larger size would overflow with another digit.
	var size int64
	digits := 0
	for ; digits < len(line) && decodeHexDigit(line[digits]) >= 0 && size < maxSizeBeforeShift; digits++ {
		size = size<<4 | decodeHexDigit(line[digits])
	}
	if extensions := trimWhitespace(line[digits:]); digits == 0 || len(extensions) > 0 && extensions[0] != ';' {
		return 0, errChunkSize
	}
	d.remaining, d.state = size, stateData
	if size == 0 {
		d.state = stateTrailers
	}
	return len(line) + lineEndSize, nil
}

func (d *ChunkDecoder) readTrailers(input []byte) (int, error) {
	var hop Hop
	d.Trailers = d.Trailers[:0]
	size, err := parseHeaders(input[:min(len(input), MaxHeaderSize)], &d.Trailers, &hop, roleClient)
	switch {
	case err == nil:
		return size, io.EOF
	case errors.Is(err, ErrIncomplete) && len(input) >= MaxHeaderSize:
		return 0, errTrailersTooLarge
	}
	return 0, err
}

// parseChunkLineEnd accepts only CR LF, and returns syntaxErr for anything else.
func parseChunkLineEnd(input []byte, syntaxErr error) (int, error) {
	n, err := parseLineEnd(input, roleClient)
	if err != nil && !errors.Is(err, ErrIncomplete) {
		return 0, syntaxErr
	}
	return n, err
}

// decodeHexDigit returns the value of a hexadecimal digit, or -1.
func decodeHexDigit(c byte) int64 {
	switch lower := c | 0x20; {
	case '0' <= c && c <= '9':
		return int64(c - '0')
	case 'a' <= lower && lower <= 'f':
		return int64(lower-'a') + 10
	}
	return -1
}
