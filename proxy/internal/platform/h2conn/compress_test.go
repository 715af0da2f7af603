package h2conn

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

func newTestCompressor() *compressor { return &compressor{isEnabled: true, maxSize: initialTableSize} }

func encodePlain(fields []Field) (block []byte) {
	for _, field := range fields {
		block = AppendField(block, field.Name, field.Value)
	}
	return block
}

// newTypicalResponse returns twelve fields, of which three differ for each index.
func newTypicalResponse(index int) []Field {
	return []Field{
		{Name: ":status", Value: "404"},
		{Name: "date", Value: "Tue, 03 Mar 2026 10:00:00 GMT"},
		{Name: "server", Value: "nginx"},
		{Name: "content-type", Value: "application/json; charset=utf-8"},
		{Name: "cache-control", Value: "private, max-age=0, must-revalidate"},
		{Name: "vary", Value: "Accept-Encoding, Origin"},
		{Name: "strict-transport-security", Value: "max-age=31536000; includeSubDomains"},
		{Name: "content-security-policy", Value: "default-src 'self'; img-src 'self' https://images.example.com; frame-ancestors 'none'"},
		{Name: "x-content-type-options", Value: "nosniff"},
		{Name: "etag", Value: fmt.Sprintf(`"%016x"`, index*7919)},
		{Name: "x-request-id", Value: fmt.Sprintf("5f3a9c0e7b1d4e6f%016x", index)},
		{Name: "content-length", Value: strconv.Itoa(1000 + index)},
	}
}

func TestCompressor_OutputDecodesToItsInput(t *testing.T) {
	names := []string{":status", "date", "via", "etag", "set-cookie", "a", "x-api-key", strings.Repeat("long-name", 20)}
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		c, decoder := newTestCompressor(), hpack.NewDecoder(initialTableSize, nil)
		for range 500 {
			if random.IntN(400) == 0 {
				maxSize := random.Uint32N(2 * initialTableSize >> random.IntN(8))
				c.limitSize(maxSize)
				decoder.SetAllowedMaxDynamicTableSize(maxSize)
			}
			expected := make([]Field, 1+random.IntN(12))
			for index := range expected {
				length := random.IntN(30)
				if random.IntN(50) == 0 {
					length = random.IntN(2 * initialTableSize)
				}
				name, letter := names[random.IntN(len(names))], []string{"a", "\xff"}[random.IntN(2)]
				isSensitive := name == "set-cookie" || name == "x-api-key"
				expected[index] = Field{Name: name, Value: strings.Repeat(letter, length), Sensitive: isSensitive}
			}
			plain := encodePlain(expected)
			compressed := c.appendBlock(nil, plain)
			require.LessOrEqual(t, len(compressed), len(plain)+maxSizeUpdateLength)
			actual, err := decoder.DecodeFull(compressed)
			require.NoError(t, err, "seed %d", seed)
			require.Equal(t, expected, actual, "seed %d", seed)
		}
	}
}

func TestCompressor_KeepsCredentialsOutOfTable(t *testing.T) {
	c := newTestCompressor()
	for _, name := range []string{"Set-Cookie", "Authorization", "WWW-Authenticate", "X-CSRF-Token", "X-Api-Key", "Location"} {
		fields, err := hpack.NewDecoder(0, nil).DecodeFull(c.appendBlock(nil, AppendField(nil, name, "value")))
		require.NoError(t, err)
		assert.True(t, fields[0].Sensitive, name)
	}
	assert.Empty(t, c.entries)
}

func TestCompressor_IsNearlyAsCompactAsHPACKEncoder(t *testing.T) {
	var reference bytes.Buffer
	c, encoder := newTestCompressor(), hpack.NewEncoder(&reference)
	plainSize, compressedSize := 0, 0
	for index := range 100 {
		fields := newTypicalResponse(index)
		for _, field := range fields {
			require.NoError(t, encoder.WriteField(field))
		}
		plain := encodePlain(fields)
		plainSize += len(plain)
		compressedSize += len(c.appendBlock(nil, plain))
	}
	t.Logf("bytes: plain %d, compressed %d, hpack.Encoder %d", plainSize, compressedSize, reference.Len())
	assert.Less(t, compressedSize, reference.Len()*5/4)
}

func TestServer_CompressesWithinClientsTableSize(t *testing.T) {
	_, socket := startServer(t)
	p := newRawClient(t, socket)
	readHeaderSize := func(streamID uint32) uint32 {
		p.writeRequest(streamID, "/refuse", true)
		frame := readFrameOfType[*http2.MetaHeadersFrame](p)
		assert.Equal(t, "503", frame.PseudoValue("status"))
		return frame.Length
	}
	literalSize := readHeaderSize(1)
	assert.EqualValues(t, 1, readHeaderSize(3))
	require.NoError(t, p.WriteSettings(http2.Setting{ID: http2.SettingHeaderTableSize}))
	assert.Equal(t, 1+literalSize, readHeaderSize(5), "with the size update")
	assert.Equal(t, literalSize, readHeaderSize(7))
}

func TestConn_SplitsLargeBlockIntoFrames(t *testing.T) {
	client, server := startClientOfRawServer(t)
	for _, length := range []int{maxFrameSize - 18, maxFrameSize - 17, maxFrameSize - 16, 3 * maxFrameSize} {
		path := strings.Repeat("/0123456", length)[:length]
		openStream(t, client, path, true)
		assert.Equal(t, path, readFrameOfType[*http2.MetaHeadersFrame](server).PseudoValue("path"))
	}
}

// BenchmarkCompressor times one response header.
func BenchmarkCompressor(b *testing.B) {
	for _, distinctCount := range []int{1, 1000} {
		b.Run(fmt.Sprint("distinct=", distinctCount), func(b *testing.B) {
			var blocks [][]byte
			for index := range distinctCount {
				blocks = append(blocks, encodePlain(newTypicalResponse(index)))
			}
			c, output := newTestCompressor(), make([]byte, 0, maxFrameSize)
			b.ReportAllocs()
			for index := 0; b.Loop(); index++ {
				c.appendBlock(output, blocks[index%distinctCount])
			}
		})
	}
}
