package listener_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/browsertest"
)

func serveBrowserOrigin(w http.ResponseWriter, request *http.Request) {
	switch request.URL.Path {
	case "/socket":
		if conn, err := websocket.Accept(w, request, nil); err == nil {
			stream := websocket.NetConn(request.Context(), conn, websocket.MessageText)
			defer stream.Close()
			_, _ = io.Copy(stream, stream) // It ends when the browser closes.
		}
	case "/upload":
		echoBody(w, request)
	default:
		w.Header().Set("Content-Type", "text/html")
		w.Header().Set("X-Query", request.URL.RawQuery)
		fmt.Fprint(w, "<p>page</p>")
	}
}

func TestChromium_WorksOverHTTP2(t *testing.T) {
	t.Parallel()
	r := newTestNode(t)
	r.writeCertificate("a.pem")
	r.start(tlsSettings + "[log]\naccess = 'access.log'\n" + oneRoute)
	r.serveOrigin(serveBrowserOrigin)
	browser := browsertest.Start(t)
	browser.Open("https://" + r.address)
	assert.Equal(t, "page", browser.GetText("//p"))

	// The distinct header values exceed HPACK's table, so entries are evicted.
	assert.True(t, browsertest.Eval[bool](browser, `Promise.all(Array.from({length: 100}, async (_, index) => {
		const query = String(index).padStart(60, 'q'), response = await fetch('/?' + query)
		return response.headers.get('X-Query') === query && await response.text() === '<p>page</p>'
	})).then(results => results.every(Boolean))`), "parallel fetches")
	assert.True(t, browsertest.Eval[bool](browser, `(async () => {
		const body = '0123456789'.repeat(300000)
		return await (await fetch('/upload', {method: 'POST', body})).text() === body
	})()`), "upload")
	assert.Equal(t, "hello, closed with 1000", browsertest.Eval[string](browser, `new Promise(resolve => {
		const socket = new WebSocket('wss://' + location.host + '/socket')
		let message
		socket.onopen = () => socket.send('hello')
		socket.onmessage = event => { message = event.data; socket.close(1000) }
		socket.onclose = event => resolve(message + ', closed with ' + event.code)
	})`))

	var accessLog string
	testkit.WaitUntil(t, "the WebSocket is logged", func() bool {
		content, err := os.ReadFile(filepath.Join(r.directory, "access.log"))
		require.NoError(t, err)
		accessLog = string(content)
		return strings.Contains(accessLog, "/socket")
	})
	assert.Contains(t, accessLog, "HTTP/2")
	assert.NotContains(t, accessLog, "HTTP/1")
}
