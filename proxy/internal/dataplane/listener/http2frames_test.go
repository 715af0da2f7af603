package listener_test

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // The WebSocket handshake uses it.
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// A frameClient is an HTTP/2 client of one stream, for what net/http cannot send.
type frameClient struct {
	*http2.Framer
	t testing.TB
}

func (r *testNode) dialFrameClient(settings ...http2.Setting) frameClient {
	w := r.send("PRI * HTTP/2.0\n\nSM\n\n")
	c := frameClient{http2.NewFramer(w, w.in), r.t}
	c.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	require.NoError(r.t, c.WriteSettings(settings...))
	return c
}

// encodeFields encodes fields written as "name: value".
func encodeFields(fields ...string) []byte {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for _, field := range fields {
		name, value, _ := strings.Cut(field, ": ")
		_ = encoder.WriteField(hpack.HeaderField{Name: name, Value: value}) // A bytes.Buffer does not fail.
	}
	return block.Bytes()
}

func (c frameClient) sendFields(endsStream bool, fields ...string) frameClient {
	fragments := slices.Collect(slices.Chunk(encodeFields(fields...), 16<<10))
	header := http2.HeadersFrameParam{StreamID: 1, BlockFragment: fragments[0], EndStream: endsStream, EndHeaders: len(fragments) == 1}
	require.NoError(c.t, c.WriteHeaders(header))
	for index := 1; index < len(fragments); index++ {
		require.NoError(c.t, c.WriteContinuation(1, index == len(fragments)-1, fragments[index]))
	}
	return c
}

func (c frameClient) sendPost(endsStream bool, fields ...string) frameClient {
	return c.sendFields(endsStream, append([]string{":method: POST", ":scheme: http", ":authority: a", ":path: /"}, fields...)...)
}

func (c frameClient) sendData(endsStream bool, data string) frameClient {
	require.NoError(c.t, c.WriteData(1, endsStream, []byte(data)))
	return c
}

// readNext returns the stream's next status, data or reset code.
func (c frameClient) readNext() string {
	for {
		frame, err := c.ReadFrame()
		require.NoError(c.t, err)
		switch frame := frame.(type) {
		case *http2.MetaHeadersFrame:
			return frame.PseudoValue("status")
		case *http2.DataFrame:
			return string(frame.Data())
		case *http2.RSTStreamFrame:
			return frame.ErrCode.String()
		}
	}
}

func TestHTTP2_RejectsHeadersAsHTTP1Does(t *testing.T) {
	t.Parallel()
	r := startNode(t, fixedRoute)
	for _, c := range []struct {
		expected   string
		endsStream bool
		fields     []string
	}{
		{"200", true, []string{"content-length: 0"}},
		{"200", false, []string{"content-length: 02"}},
		{"PROTOCOL_ERROR", true, []string{"content-length: 5"}},
		{"PROTOCOL_ERROR", false, []string{"content-length: +2"}},
		{"PROTOCOL_ERROR", false, []string{"content-length: 2", "content-length: 3"}},
		{"PROTOCOL_ERROR", false, []string{"transfer-encoding: chunked"}},
		{"400", true, []string{"content-type: a", "content-type: b"}},
		{"200", true, []string{"a: b", "content-type:  a", "c: d", "content-type: a"}},
		{"200", true, []string{"host: A"}},
		{"400", true, []string{"host: b"}},
		{"200", true, slices.Repeat([]string{"cookie: " + strings.Repeat("c", 40)}, 700)},
		{"431", true, []string{"cookie: " + strings.Repeat("c", 40<<10)}},
		{"431", true, slices.Repeat([]string{"cookie: " + strings.Repeat("c", 1000)}, 1000)},
	} {
		assert.Equal(t, c.expected, r.dialFrameClient().sendPost(c.endsStream, c.fields...).readNext(), "%.40s", c.fields[0])
	}
	assert.Equal(t, "501", r.dialFrameClient().sendFields(false, ":method: CONNECT", ":authority: a:1").readNext())
	assert.Equal(t, "501", r.dialFrameClient().sendExtendedConnect("h2c").readNext())
}

func TestHTTP2_RefusalWaitsForWindowUntilStallTimeout(t *testing.T) {
	t.Parallel()
	r := startNode(t, closedRoute)
	client := r.dialFrameClient(http2.Setting{ID: http2.SettingInitialWindowSize}).sendPost(true)
	assert.Equal(t, "503", client.readNext())
	require.NoError(t, client.WriteWindowUpdate(1, 4096))
	assert.Contains(t, client.readNext(), "cannot take more work")

	r.reload("stall_timeout = '200ms'\n" + closedRoute)
	client = r.dialFrameClient(http2.Setting{ID: http2.SettingInitialWindowSize}).sendPost(true)
	assert.Equal(t, "503", client.readNext())
	assert.Equal(t, "INTERNAL_ERROR", client.readNext())
}

func TestHTTP2_KeepsHeaderOrderAndUnannouncedTrailers(t *testing.T) {
	t.Parallel()
	r := startNode(t, oneRoute)
	client := r.dialFrameClient().sendPost(false, "z: 1", "cookie: a", "expect: 100-continue", "x-a:  2 ", "cookie: b", "z: 3")
	assert.Equal(t, "100", client.readNext())
	client.sendData(false, "hi").sendFields(true, "sum: 4", "host: dropped")
	origin := r.accept()
	assert.Equal(t, "POST / HTTP/1.1\nHost: a\nZ: 1\nCookie: a; b\nX-A: 2\nZ: 3\nTransfer-Encoding: chunked\n\n", origin.readForwardedHeader())
	origin.expect("2\nhi\n0\nSum: 4\n\n").send(okResponse)
	assert.Equal(t, "200", client.readNext())
}

func (c frameClient) sendExtendedConnect(protocol string) frameClient {
	return c.sendFields(false,
		":method: CONNECT", ":protocol: "+protocol, ":scheme: http", ":authority: a", ":path: /chat", "sec-websocket-version: 13")
}

func TestHTTP2_BridgesWebSocketToUpgrade(t *testing.T) {
	t.Parallel()
	r := startNode(t, oneRoute)
	client, origin := r.dialFrameClient().sendExtendedConnect("websocket"), r.accept()
	request, err := http.ReadRequest(origin.in)
	require.NoError(t, err)
	assert.Equal(t, []string{"GET", "/chat", "websocket"}, []string{request.Method, request.RequestURI, request.Header.Get("Upgrade")})
	digest := sha1.Sum([]byte(request.Header.Get("Sec-WebSocket-Key") + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11")) //nolint:gosec // See the import.
	origin.send("HTTP/1.1 101 Switching Protocols\nConnection: Upgrade\nUpgrade: websocket\nSec-WebSocket-Accept: " +
		base64.StdEncoding.EncodeToString(digest[:]) + "\n\nearly")
	assert.Equal(t, "200", client.readNext())
	assert.Equal(t, "early", client.readNext())

	client.sendData(true, "last")
	origin.expect("last").expectEOF()
	origin.send("after the half-close")
	assert.Equal(t, "after the half-close", client.readNext())
	require.NoError(t, origin.Close())
	assert.Empty(t, client.readNext())
}

func TestHTTP2_RejectsWebSocketWithoutHandshake(t *testing.T) {
	t.Parallel()
	for _, response := range []string{okResponse, "HTTP/1.1 101 Switching Protocols\nConnection: Upgrade\nUpgrade: websocket\n\n"} {
		r := startNode(t, oneRoute)
		client, origin := r.dialFrameClient().sendExtendedConnect("websocket"), r.accept()
		origin.readHeader()
		origin.send(response)
		assert.Equal(t, "502", client.readNext())
	}
}
