package foreign_test

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tidegate/tidegate/proxy/internal/platform/http1"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
	"github.com/tidegate/tidegate/proxy/internal/wasm/abi/foreign"
)

// After any edits, net/http must parse exactly one request with an intact body.
func TestHeaderMap_EditsKeepRequestWellFormed(t *testing.T) {
	names := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{
		":method", ":path", ":authority", ":status", ":PATH", "Host", "Content-Length", "transfer-encoding", "Connection", "x-a", "x\r\ny", "",
	}))
	values := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{
		"", "0", "chunked", "HEAD", "connect", "PUT", "/a/../b?c", "/ HTTP/1.1\r\n\r\nGET /", "http://other/", "a\nb: c", "a b", "/#", "other:80",
	}))
	rapid.Check(t, func(t *rapid.T) {
		ex := newRequest("X-A", "1")
		defer ex.Finish()
		ex.Body, ex.BodyLength = strings.NewReader("body"), 4
		var h foreign.HeaderMap
		h.LoadRequest(ex)
		for range rapid.IntRange(1, 10).Draw(t, "edits") {
			name, value := []byte(names.Draw(t, "name")), []byte(values.Draw(t, "value"))
			rapid.SampledFrom([]func(){
				func() { _ = h.Add(name, value) }, func() { _ = h.Set(name, value) }, func() { h.Remove(name) },
				func() { _ = h.Replace(httpmsg.Headers{{Name: name, Value: value}}) },
			}).Draw(t, "edit")()
		}
		if h.ApplyToRequest(ex, false) != nil || bytes.ContainsRune(ex.Target, '%') { // net/http is stricter about escapes.
			return
		}
		wire := http1.AppendHeader(http1.AppendRequestLine(nil, ex.Method, ex.Target), "Host", ex.Host)
		wire = append(http1.AppendContentLength(http1.AppendHeaders(wire, ex.Headers), ex.BodyLength), "\r\nbody"...)
		reader := bufio.NewReader(bytes.NewReader(wire))
		parsed, err := http.ReadRequest(reader)
		require.NoError(t, err, "%q", wire)
		body, err := io.ReadAll(parsed.Body)
		require.NoError(t, err)
		require.Equal(t, "body", string(body))
		require.Zero(t, reader.Buffered())
		require.NotContains(t, []string{"HEAD", "CONNECT"}, parsed.Method)
	})
}

func TestApplyToRequest_NormalizesRewrittenPath(t *testing.T) {
	ex := newRequest()
	defer ex.Finish()
	ex.Target, ex.Query = []byte("/old?q"), []byte("q")
	var h foreign.HeaderMap
	h.LoadRequest(ex)
	require.NoError(t, h.Set([]byte(foreign.Path), []byte("/a/../%62")))
	require.NoError(t, h.ApplyToRequest(ex, false))
	assert.Equal(t, []string{"/a/../%62", "/b", ""}, []string{string(ex.Target), string(ex.Path), string(ex.Query)})
}

func TestBuildResponse_ClearsLengthOfRewritten304(t *testing.T) {
	ex := newRequest()
	defer ex.Finish()
	original := &httpmsg.ResponseHeader{Status: 304, Reason: []byte("Not Modified"), BodyLength: 500}
	var h foreign.HeaderMap
	h.LoadResponse(ex, original)
	for _, refused := range []uint32{0, 100, 101, 600, 2000} {
		require.Error(t, h.SetStatus(refused))
	}
	require.NoError(t, h.SetStatus(200))
	assert.Equal(t, httpmsg.ResponseHeader{Status: 200}, h.BuildResponse(original, nil))
}
