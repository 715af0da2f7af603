package listener_test

import (
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const upstreamSection = "[upstream.origin]\nservers = ['${ORIGIN}']\n"

func echoBody(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = io.WriteString(w, string(body)+r.Trailer.Get("Sum"))
}

func TestRequestBuffer_SlowUploadHoldsNoPermit(t *testing.T) {
	t.Parallel()
	r := startNode(t, oneRoute+upstreamSection+"limit = 1\n")
	r.serveOrigin(echoBody)
	const header, interim = "POST / HTTP/1.1\nHost: a\nExpect: 100-continue\n", "HTTP/1.1 100 Continue\n\n"
	sizedUpload := r.send(header + "Content-Length: 4\n\n").expect(interim).send("ab")
	chunkedUpload := r.send(header + "Transfer-Encoding: chunked\nTrailer: Sum\n\n").expect(interim).send("2\nab\n")

	assert.Equal(t, http.StatusOK, r.send(getRequest).readResponse().status)
	assert.Equal(t, "abcd", sizedUpload.send("cd").readResponse().body)
	assert.Equal(t, "abcd4", chunkedUpload.send("2\ncd\n0\nSum: 4\n\n").readResponse().body)
}

func TestRequestBuffer_ForwardsOnceFullAndStreamsTheRest(t *testing.T) {
	t.Parallel()
	r := startNode(t, oneRoute+upstreamSection+"request_buffer_size = '4B'\n")
	client := r.send("POST / HTTP/1.1\nHost: a\nContent-Length: 6\n\nabc")
	require.NoError(t, r.origin.SetDeadline(time.Now().Add(100*time.Millisecond)))
	_, err := r.origin.Accept()
	require.ErrorIs(t, err, os.ErrDeadlineExceeded, "3 bytes do not fill the buffer")

	client.send("d")
	origin := r.accept()
	origin.readHeader()
	origin.expect("abcd")
	client.send("ef")
	origin.expect("ef").send(okResponse)
	client.expect(okResponse)
}

func TestRequestBuffer_TruncatedBodyIsNotForwarded(t *testing.T) {
	t.Parallel()
	r := startNode(t, oneRoute)
	client := r.send("POST / HTTP/1.1\nHost: a\nContent-Length: 6\n\nabc")
	require.NoError(t, client.Conn.(*net.TCPConn).CloseWrite())
	assert.Equal(t, http.StatusBadRequest, client.readResponse().status)
	r.send(getRequest)
	assert.Equal(t, getRequest, r.accept().readForwardedHeader())
}

func TestRequestBuffer_ZeroSizeForwardsTheHeaderAtOnce(t *testing.T) {
	t.Parallel()
	r := startNode(t, oneRoute+upstreamSection+"request_buffer_size = '0B'\n")
	r.send("POST / HTTP/1.1\nHost: a\nContent-Length: 6\n\n")
	assert.Equal(t, "POST / HTTP/1.1\nHost: a\nContent-Length: 6\n\n", r.accept().readForwardedHeader())
}

func TestRequestBuffer_HTTP2ClientThatWaitsForTheResponseIsForwarded(t *testing.T) {
	t.Parallel()
	r := startNode(t, oneRoute)
	r.serveOrigin(func(w http.ResponseWriter, request *http.Request) {
		control := http.NewResponseController(w)
		assert.NoError(t, control.EnableFullDuplex())
		assert.NoError(t, control.Flush())
		echoBody(w, request)
	})
	body, upload := io.Pipe()
	response, err := r.h2c(t.Context(), "POST", io.MultiReader(strings.NewReader("first "), body), nil)()
	require.NoError(t, err)
	defer response.Body.Close()
	_, err = io.WriteString(upload, "second")
	require.NoError(t, err)
	require.NoError(t, upload.Close())
	echoed, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Equal(t, "first second", string(echoed))
}
