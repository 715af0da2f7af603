package http1

import (
	"bufio"
	"bytes"
	"net/textproto"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

// toWire replaces each "|" with CR LF.
func toWire(text string) []byte { return []byte(strings.ReplaceAll(text, "|", CRLF)) }

func TestParseRequestHeaders_SeparatesHopByHopHeaders(t *testing.T) {
	var headers httpmsg.Headers
	var hop Hop
	require.NoError(t, ParseRequestHeaders(toWire("x-hop: 1|HOST: a.test|ETag:\t x y\t|Connection: X-Hop, Upgrade|te: gzip, Trailers|"+
		"connection: ,close, Content-Length|Content-Length: 007|Upgrade: websocket|Keep-Alive: 5|Proxy-Authorization: x|"+
		"Expect: 100-continue|Trailer: Sum|empty:|etag: é||"), &headers, &hop))
	assert.Equal(t, toWire("ETag: x y|Trailer: Sum|empty: |etag: é|"), AppendHeaders(nil, headers))
	hop.connectionHeaders = nil
	assert.Equal(t, Hop{
		Length: 7, Close: true, Upgrade: []byte("websocket"), hasUpgradeOption: true,
		Host: []byte("a.test"), Expect: []byte("100-continue"), AcceptsTrailers: true,
	}, hop)

	require.NoError(t, ParseRequestHeaders(toWire("Upgrade: websocket||"), &headers, &hop))
	assert.Equal(t, Hop{Length: httpmsg.UnknownLength}, hop, "Upgrade counts only if Connection names it")
}

func TestParseRequestHeaders_RejectsAmbiguousInput(t *testing.T) {
	for block, expected := range map[string]error{
		"Content-Length: 2|Content-Length: 2||":                   errDuplicateLength,
		"Content-Length: 2, 2||":                                  errLength,
		"Content-Length: +2||":                                    errLength,
		"Content-Length:||":                                       errLength,
		"Content-Length: 9223372036854775808||":                   errLength,
		"Content-Length: 2|Transfer-Encoding: chunked||":          errFraming,
		"Transfer-Encoding: identity||":                           errTransferEncoding,
		"Transfer-Encoding: gzip, chunked||":                      errTransferEncoding,
		"Transfer-Encoding: chunked|Transfer-Encoding: chunked||": errTransferEncoding,
		"Transfer-Encoding:| chunked||":                           errFolded,
		"Transfer Encoding: chunked||":                            errHeaderName,
		"A : 1||":                                                 errHeaderName,
		" A: 1||":                                                 errHeaderName,
		": 1||":                                                   errHeaderName,
		"A: 1\nB: 2||":                                            errLineEnd,
		"A: 1|\n":                                                 errLineEnd,
		"A: 1\r2||":                                               errHeaderValue,
		"A: 12345678\x009||":                                      errHeaderValue,
		"Host:|Host: b||":                                         errDuplicateHost,
		"Connection: " + strings.Repeat("a,", 65) + "||":          errTooManyOptions,
	} {
		assert.Equal(t, expected, ParseRequestHeaders(toWire(block), new(httpmsg.Headers), new(Hop)), "%q", block)
	}
}

func TestParseResponseHeader_RepairsTolerableErrors(t *testing.T) {
	input := toWire("HTTP/1.1 299  Very fine\nA : 1|B: 2|\t3|Content-Length: 4|Content-Length: 4\n\nbody")
	var header httpmsg.ResponseHeader
	size, err := ParseResponseHeader(input, &header, new(Hop))
	require.NoError(t, err)
	assert.Equal(t, "body", string(input[size:]))
	assert.EqualValues(t, 4, header.BodyLength)
	assert.Equal(t, toWire("HTTP/1.1 299 Very fine|A: 1|B: 2  \t3|"), AppendHeaders(AppendStatusLine(nil, header.Status, header.Reason), header.Headers))
}

func TestParseResponseHeader_RejectsMalformedStatusLine(t *testing.T) {
	for _, line := range []string{"HTTP/2 200", "HTTP/1.1 20", "HTTP/1.1 2000", "HTTP/1.1 099", "HTTP/1.1 2x0", "HTTP/1.x 200", "HTTP/1.1 200 a\rb", "<html>"} {
		_, err := ParseResponseHeader(toWire(line+"||"), new(httpmsg.ResponseHeader), new(Hop))
		assert.Equal(t, errStatusLine, err, line)
	}
}

func TestValidators_CheckEveryByte(t *testing.T) {
	for c := range 256 {
		for index := range 19 {
			value := []byte("\t!~ \x80\xff abcdefghijkl")
			value[index] = byte(c)
			require.Equal(t, c == '\t' || c >= ' ' && c != 0x7f, IsValidValue(value), "%q", value)
		}
	}
	assert.Equal(t, []bool{true, false, false}, []bool{IsValidName("x-a_1"), IsValidName(""), IsValidName("a:")})
	assert.Equal(t, []bool{true, false, false}, []bool{IsValidTarget("/é?%"), IsValidTarget(""), IsValidTarget("/a b")})
	assert.Equal(t, []bool{true, false, false}, []bool{IsReserved("transfer-ENCODING"), IsReserved("Trailer"), IsReserved("")})
}

func TestParseResponseHeader_RoundTripsAndReportsIncompletePrefixes(t *testing.T) {
	headerGenerator := rapid.Custom(func(t *rapid.T) httpmsg.Header {
		name := rapid.StringMatching(`[-A-Za-z_]{1,20}`).Filter(func(name string) bool { return !IsReserved(name) }).Draw(t, "name")
		return httpmsg.Header{Name: []byte(name), Value: []byte(rapid.StringMatching(`([!-~é]([ -~\t]{0,30}[!-~])?)?`).Draw(t, "value"))}
	})
	rapid.Check(t, func(t *rapid.T) {
		headers, status := rapid.SliceOfN(headerGenerator, 1, 8).Draw(t, "headers"), rapid.IntRange(100, 999).Draw(t, "status")
		input := append(AppendContentLength(AppendHeaders(AppendStatusLine(nil, status, nil), headers), 5), CRLF...)
		var header httpmsg.ResponseHeader
		for prefixSize := range len(input) {
			_, err := ParseResponseHeader(input[:prefixSize], &header, new(Hop))
			require.Equal(t, ErrIncomplete, err)
		}
		size, err := ParseResponseHeader(input, &header, new(Hop))
		require.NoError(t, err)
		require.Equal(t, []any{len(input), status, int64(5), httpmsg.Headers(headers)}, []any{size, header.Status, header.BodyLength, header.Headers})
	})
}

// FuzzParseRequestHeaders requires that net/textproto reads whatever we accept
// as we do.
func FuzzParseRequestHeaders(f *testing.F) {
	f.Add(toWire("Host: a|A: 1|a:\t2 |Connection: b|B: 3|Content-Length: 1||"))
	f.Fuzz(func(t *testing.T, block []byte) {
		var headers httpmsg.Headers
		if len(block) == 0 || ParseRequestHeaders(block, &headers, new(Hop)) != nil {
			return
		}
		reference, err := textproto.NewReader(bufio.NewReader(bytes.NewReader(block))).ReadMIMEHeader()
		require.NoError(t, err)
		for _, f := range headers {
			require.Contains(t, reference.Values(string(f.Name)), string(f.Value))
		}
	})
}

// FuzzParseResponseHeader requires that every repaired header passes the strict parser.
func FuzzParseResponseHeader(f *testing.F) {
	f.Add(toWire("HTTP/1.0 200 OK\nA : 1| 2|Transfer-Encoding: chunked||"))
	f.Fuzz(func(t *testing.T, input []byte) {
		var header httpmsg.ResponseHeader
		if _, err := ParseResponseHeader(slices.Clone(input), &header, new(Hop)); err != nil {
			return
		}
		var reparsed httpmsg.Headers
		require.NoError(t, ParseRequestHeaders(append(AppendHeaders(nil, header.Headers), CRLF...), &reparsed, new(Hop)))
		require.Equal(t, AppendHeaders(nil, header.Headers), AppendHeaders(nil, reparsed))
		require.True(t, IsValidValue(header.Reason))
	})
}

func BenchmarkParseRequestHeaders(b *testing.B) {
	block := toWire("Host: shop.test|User-Agent: " + strings.Repeat("Mozilla/5.0 ", 10) + "|Accept: */*|Accept-Encoding: gzip, br|" +
		"Connection: keep-alive|Authorization: Bearer " + strings.Repeat("t", 800) + "|Cookie: " + strings.Repeat("name=value; ", 120) + "||")
	var headers httpmsg.Headers
	var hop Hop
	b.SetBytes(int64(len(block)))
	b.ReportAllocs()
	for b.Loop() {
		headers = headers[:0]
		if err := ParseRequestHeaders(block, &headers, &hop); err != nil {
			b.Fatal(err)
		}
	}
}
