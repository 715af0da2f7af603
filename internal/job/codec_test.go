package job

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"pgregory.net/rapid"
)

// drawBytes draws bytes; the codec reads an empty member back as nil.
func drawBytes(t *rapid.T) []byte {
	return append([]byte(nil), rapid.SliceOfN(rapid.Byte(), 0, 200).Draw(t, "text")...)
}

func drawHeaders(t *rapid.T) (headers []Header) {
	for range rapid.IntRange(0, 5).Draw(t, "fields") {
		headers = append(headers, Header{append(drawBytes(t), 'n'), drawBytes(t)})
	}
	return headers
}

func TestCodec_RoundTripsAndSkipsUnknownMembers(t *testing.T) {
	later := protowire.AppendFixed64(protowire.AppendTag(appendBytes(nil, 90, []byte("new")), 91, protowire.Fixed64Type), 7)
	rapid.Check(t, func(t *rapid.T) {
		request := Request{
			Method: drawBytes(t), Target: drawBytes(t), Host: drawBytes(t), Headers: drawHeaders(t), Body: drawBytes(t), Client: drawBytes(t), Tenant: drawBytes(t),
			RequestID: drawBytes(t), Priority: rapid.Int8().Draw(t, "priority"), TLS: rapid.Bool().Draw(t, "tls"),
			Gate: drawBytes(t), RawPath: drawBytes(t), Path: drawBytes(t),
		}
		var readRequest Request
		require.NoError(t, readRequest.Decode(append(request.Encode(), later...)))
		require.Equal(t, request, readRequest)

		response := Response{Status: rapid.IntRange(200, 999).Draw(t, "status"), Headers: drawHeaders(t), Body: drawBytes(t)}
		var readResponse Response
		require.NoError(t, readResponse.Decode(append(response.Encode(), later...)))
		require.Equal(t, response, readResponse)
	})
}

func TestCodec_KeepsReleasedFormat(t *testing.T) {
	request := Request{Method: []byte("PUT"), Target: []byte("/a"), Headers: []Header{{[]byte("K"), []byte("v")}}, Body: []byte("b"), Priority: -1}
	require.Equal(t, "\x0a\x03PUT\x12\x02/a\x58\x01\x22\x01K\x2a\x01v\x32\x01b", string(request.Encode()))
	require.Equal(t, "\x68\xc8\x01\x32\x02ok", string((&Response{Status: 200, Body: []byte("ok")}).Encode()))
}

func FuzzDecode(f *testing.F) {
	f.Add((&Request{Method: []byte("GET"), Headers: []Header{{[]byte("K"), []byte("v")}}}).Encode())
	f.Add([]byte("\x2a\x01v"))
	f.Fuzz(func(t *testing.T, record []byte) {
		var first, second Request
		if first.Decode(record) == nil {
			require.NoError(t, second.Decode(first.Encode()))
			require.Equal(t, first.Encode(), second.Encode())
		}
		var response Response
		if response.Decode(record) == nil {
			require.True(t, isValidStatus(response.Status))
		}
	})
}
