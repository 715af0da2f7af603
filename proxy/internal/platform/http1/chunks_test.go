package http1

import (
	"bytes"
	"errors"
	"io"
	"net/http/httputil"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

// decodeChunks feeds input to a ChunkDecoder, step bytes at a time.
func decodeChunks(input []byte, step int) (body, trailers, rest string, err error) {
	var d ChunkDecoder
	for start, end := 0, 0; ; {
		data, consumed, err := d.Next(input[start:end])
		body, start = body+string(data), start+consumed
		switch {
		case errors.Is(err, ErrIncomplete) && end < len(input):
			end = min(end+step, len(input))
		case err != nil:
			return body, string(AppendHeaders(nil, d.Trailers)), string(input[start:]), err
		}
	}
}

func TestChunkDecoder_DecodesAnySplitOfInput(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		chunks := rapid.SliceOf(rapid.SliceOf(rapid.Byte())).Draw(t, "chunks")
		var input []byte
		for _, chunk := range chunks {
			input = AppendChunk(input, chunk)
		}
		input = append(AppendLastChunk(input, httpmsg.Headers{{Name: []byte("Sum"), Value: []byte("7")}}), "next"...)
		body, trailers, rest, err := decodeChunks(input, rapid.IntRange(1, 50).Draw(t, "step"))
		require.Equal(t, []any{string(bytes.Join(chunks, nil)), "Sum: 7\r\n", "next", io.EOF}, []any{body, trailers, rest, err})
	})
}

func TestChunkDecoder_DropsExtensionsAndFramingTrailers(t *testing.T) {
	body, trailers, _, err := decodeChunks(toWire(`00A ; a="b"|0123456789|0;c|Content-Length: 1|A: 1||`), 1)
	assert.Equal(t, []any{"0123456789", "A: 1\r\n", io.EOF}, []any{body, trailers, err})
}

func TestChunkDecoder_RejectsMalformedInput(t *testing.T) {
	for input, expected := range map[string]error{
		"X|": errChunkSize, "|": errChunkSize, "-1|": errChunkSize, "0x1|": errChunkSize, "1 1|": errChunkSize,
		"1\na|": errChunkSize, "1;a\nb|": errChunkSize, "8000000000000000|": errChunkSize,
		"1;" + strings.Repeat("e", maxSizeLineLength) + "|": errChunkSize,
		"1|ab|": errChunkEnd, "1|a\n": errChunkEnd, "0|A B: 1||": errHeaderName, "1|a|0|": ErrIncomplete,
		"0|A: " + strings.Repeat("x", MaxHeaderSize) + "||": errTrailersTooLarge,
	} {
		_, _, _, err := decodeChunks(toWire(input), 1000)
		assert.Equal(t, expected, err, "%.20q", input)
	}
}

// FuzzChunkDecoder requires that the split of the input does not matter, and that net/http
// decodes the same body wherever both accept one.
func FuzzChunkDecoder(f *testing.F) {
	f.Add(toWire("1;e|a|2|bc|0|A: 1||"), uint8(3))
	f.Fuzz(func(t *testing.T, input []byte, step uint8) {
		body, _, rest, err := decodeChunks(input, len(input))
		splitBody, _, splitRest, splitErr := decodeChunks(input, int(step)+1)
		require.Equal(t, []any{body, rest, err}, []any{splitBody, splitRest, splitErr})
		if reference, referenceErr := io.ReadAll(httputil.NewChunkedReader(bytes.NewReader(input))); referenceErr == nil && errors.Is(err, io.EOF) {
			require.Equal(t, string(reference), body)
		}
	})
}
