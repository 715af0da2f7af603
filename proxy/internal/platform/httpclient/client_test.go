package httpclient

import (
	"bufio"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/tlsfile"
)

func startServer(t *testing.T, handler http.HandlerFunc) (url string, connCount *atomic.Int64) {
	connCount = new(atomic.Int64)
	server := httptest.NewUnstartedServer(handler)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connCount.Add(1)
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	return server.URL, connCount
}

// startRawServer runs serve for each connection, and then closes the connection.
func startRawServer(t *testing.T, serve func(net.Conn)) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serve(conn)
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

// writeResponses reads one request before it writes each response.
func writeResponses(responses ...string) func(net.Conn) {
	return func(conn net.Conn) {
		requests := bufio.NewReader(conn)
		for _, response := range responses {
			if _, err := http.ReadRequest(requests); err == nil {
				_, _ = io.WriteString(conn, response)
			}
		}
	}
}

func newTestClient(t *testing.T, address string) *Client {
	tlsClient := tlsfile.NewClient(tlsfile.Snapshot{}, tlsfile.Snapshot{}, func(*tls.Config) {})
	client := NewClient(Options{TLS: tlsClient, Address: address})
	t.Cleanup(client.Close)
	return client
}

// fetchText returns the response body, or the error's text.
func fetchText(ctx context.Context, client *Client, request Request) string {
	document, err := client.FetchDocument(ctx, request)
	if err != nil {
		return err.Error()
	}
	return document.Text
}

func TestFetch_SendsTargetHostAndURLCredentialsUnchanged(t *testing.T) {
	url, _ := startServer(t, func(w http.ResponseWriter, r *http.Request) {
		username, password, _ := r.BasicAuth()
		_, _ = fmt.Fprintln(w, r.Host, r.RequestURI, username, password)
	})
	client := newTestClient(t, strings.TrimPrefix(url, "http://"))
	const target = "//a%2Fb/../c?d=e%20f&&g=http://h;i"
	actual := fetchText(t.Context(), client, Request{URL: "http://u:p%40@bücher.localhost" + target + "#fragment"})
	assert.Equal(t, "xn--bcher-kva.localhost "+target+" u p@\n", actual)
}

func TestFetch_ReusesConnectionAfterGzipErrorAndRedirect(t *testing.T) {
	url, connCount := startServer(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/gzip":
			w.Header().Set("Content-Encoding", r.Header.Get("Accept-Encoding"))
			compressor := gzip.NewWriter(w)
			_, _ = io.WriteString(compressor, "7")
			_ = compressor.Close()
		case "/redirect":
			http.Redirect(w, r, "gzip", http.StatusFound)
		case "/empty":
			w.WriteHeader(http.StatusNoContent)
		default:
			http.NotFound(w, r)
		}
	})
	client := newTestClient(t, "")
	for range 2 {
		for path, expected := range map[string]string{
			"/gzip": "7", "/redirect": "7", "/empty": "", "/missing?key=secret": url + "/missing: server returned 404 Not Found",
		} {
			assert.Equal(t, expected, fetchText(t.Context(), client, Request{URL: url + path}))
		}
	}
	assert.EqualValues(t, 1, connCount.Load())
}

func TestFetch_LimitsRedirectsAndKeepsMethod(t *testing.T) {
	url, _ := startServer(t, func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.FormValue("status"))
		if remaining, _ := strconv.Atoi(r.FormValue("count")); remaining > 0 {
			http.Redirect(w, r, fmt.Sprintf("/?status=%d&count=%d", status, remaining-1), status)
			return
		}
		body, _ := io.ReadAll(r.Body)
		_, _ = fmt.Fprintf(w, "%s%s", r.Method, body)
	})
	client := newTestClient(t, "")
	fetch := func(query string, body []byte) string {
		return fetchText(t.Context(), client, Request{URL: url + "/?" + query, Body: body})
	}
	assert.Equal(t, "GET", fetch("status=302&count=5", nil))
	assert.Contains(t, fetch("status=302&count=6", nil), "302 Found")
	assert.Equal(t, "POST{}", fetch("status=307&count=1", []byte("{}")))
	assert.Contains(t, fetch("status=302&count=1", []byte("{}")), "302 Found")
}

func TestFetch_ReadsEachFramingAndRetriesStaleConnection(t *testing.T) {
	const sized = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n12"
	withHeader := func(size int) string {
		return strings.Replace(sized, "\r\n", "\r\nX: "+strings.Repeat("x", size)+"\r\n", 1)
	}
	for name, c := range map[string]struct {
		responses []string
		expected  string
	}{
		"closed while idle": {[]string{sized}, "^12$"},
		"408 while idle":    {[]string{sized, "HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n"}, "^12$"},
		"close-delimited":   {[]string{"HTTP/1.0 200 OK\r\n\r\n12"}, "^12$"},
		"truncated":         {[]string{strings.TrimSuffix(sized, "2")}, "unexpected EOF"},
		"truncated chunked": {[]string{"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n1\r\n"}, "unexpected EOF"},
		"large header":      {[]string{withHeader(60 << 10)}, "^12$"},
		"oversized header":  {[]string{withHeader(64 << 10)}, "larger than the limit of 64 KiB"},
		"no response":       {[]string{""}, "closed connection"},
	} {
		url, client := "http://"+startRawServer(t, writeResponses(c.responses...)), newTestClient(t, "")
		for range 3 {
			assert.Regexp(t, c.expected, fetchText(t.Context(), client, Request{URL: url}), name)
		}
	}
}

func TestFetch_ReturnsCauseOfCancellation(t *testing.T) {
	for _, c := range []struct{ scheme, partialResponse string }{
		{"https", ""}, {"http", ""}, {"http", "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n1"},
	} {
		ctx, cancel := context.WithCancelCause(t.Context())
		address := startRawServer(t, func(conn net.Conn) {
			_, _ = conn.Read(make([]byte, 1))
			if c.partialResponse == "" {
				cancel(errors.New("shutting down"))
			}
			_, _ = io.WriteString(conn, c.partialResponse)
			_, _ = io.Copy(io.Discard, conn)
		})
		err := newTestClient(t, "").Fetch(ctx, Request{URL: c.scheme + "://" + address}, func(body io.Reader) error {
			cancel(errors.New("shutting down"))
			_, err := io.ReadAll(body)
			return err
		})
		assert.EqualError(t, err, c.scheme+"://"+address+": shutting down")
	}
}

func TestFetch_ReportsRefusedConnection(t *testing.T) {
	request := Request{URL: "http://" + testkit.ReserveAddress(t)}
	assert.Contains(t, fetchText(t.Context(), newTestClient(t, ""), request), "connection refused")
}
