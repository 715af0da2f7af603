package http1

import (
	"net/http"
	"strconv"

	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

// Constant parts of a message.
const (
	// CRLF ends a line, a header section and the data of a chunk.
	CRLF = "\r\n"
	// ChunkedHeader announces a chunked body.
	ChunkedHeader = "Transfer-Encoding: chunked\r\n"
)

// AppendRequestLine appends an HTTP/1.1 request line. Like the functions below it does
// not validate its input: see IsValidName, IsValidTarget and IsValidValue.
func AppendRequestLine(dst, method, target []byte) []byte {
	dst = append(append(dst, method...), ' ')
	return append(append(dst, target...), " HTTP/1.1\r\n"...)
}

// AppendStatusLine appends an HTTP/1.1 status line, with the standard phrase if
// reason is empty. The status must have three digits.
func AppendStatusLine(dst []byte, status int, reason []byte) []byte {
	dst = append(dst, "HTTP/1.1 "...)
	dst = append(dst, byte('0'+status/100), byte('0'+status/10%10), byte('0'+status%10), ' ')
	if len(reason) == 0 {
		dst = append(dst, http.StatusText(status)...)
	}
	return append(append(dst, reason...), CRLF...)
}

// AppendHeader appends one header line.
func AppendHeader[Name, Value string | []byte](dst []byte, name Name, value Value) []byte {
	dst = append(append(dst, name...), ": "...)
	return append(append(dst, value...), CRLF...)
}

// AppendHeaders appends a line for each header, without the closing empty line.
func AppendHeaders(dst []byte, headers httpmsg.Headers) []byte {
	for i := range headers {
		dst = AppendHeader(dst, headers[i].Name, headers[i].Value)
	}
	return dst
}

// AppendContentLength appends a Content-Length line.
func AppendContentLength(dst []byte, length int64) []byte {
	dst = strconv.AppendInt(append(dst, "Content-Length: "...), length, 10)
	return append(dst, CRLF...)
}

// AppendUpgrade appends the two lines that offer or accept another protocol.
func AppendUpgrade(dst, protocol []byte) []byte {
	return AppendHeader(append(dst, "Connection: Upgrade\r\n"...), "Upgrade", protocol)
}

// AppendChunkSize starts a chunk of size bytes, which must be positive.
// The data and CRLF follow.
func AppendChunkSize(dst []byte, size int) []byte {
	return append(strconv.AppendInt(dst, int64(size), 16), CRLF...)
}

// AppendChunk appends data as one chunk, or nothing if it is empty.
func AppendChunk(dst, data []byte) []byte {
	if len(data) == 0 {
		return dst
	}
	return append(append(AppendChunkSize(dst, len(data)), data...), CRLF...)
}

// AppendLastChunk ends a chunked body.
func AppendLastChunk(dst []byte, trailers httpmsg.Headers) []byte {
	return append(AppendHeaders(append(dst, "0\r\n"...), trailers), CRLF...)
}
