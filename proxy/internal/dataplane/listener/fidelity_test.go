package listener_test

import (
	"cmp"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func withBody(header, body string) string {
	return header + "Content-Length: " + strconv.Itoa(len(lineEndReplacer.Replace(body))) + "\n\n" + body
}

func TestForwarding_PreservesRequests(t *testing.T) {
	t.Parallel()
	const post = "POST / HTTP/1.1\nHost: a\n"
	form := "--b\nContent-Disposition: form-data; name=\"z\"\nContent-Type: text/x\n\n1\n--b\nContent-Disposition: form-data; name=\"a\"\n\n2\n--b--\n"
	for name, c := range map[string]struct{ sent, expected string }{
		"unnormalized target":    {sent: "GET /a%2Fb//c/../d/%2e%2e/e%2B?a=b%20c&&d=%2f;e HTTP/1.1\nHost: a\n\n"},
		"bad escapes":            {sent: "GET /%zz%00/%?% HTTP/1.1\nHost: a\n\n"},
		"empty query":            {sent: "GET /a? HTTP/1.1\nHost: a\n\n"},
		"asterisk":               {sent: "OPTIONS * HTTP/1.1\nHost: a\n\n"},
		"host case":              {sent: "GET / HTTP/1.1\nHost: Shop.Example.:8080\n\n"},
		"IPv6 host":              {sent: "GET / HTTP/1.1\nHost: [2001:db8::1]:8080\n\n"},
		"unknown method":         {sent: "PURGE / HTTP/1.1\nHost: a\n\n"},
		"no headers added":       {sent: "DELETE / HTTP/1.1\nHost: a\n\n"},
		"bare POST":              {sent: post + "\n"},
		"no content type":        {sent: withBody(post, "x")},
		"empty body":             {sent: withBody(post, "")},
		"body of a GET":          {sent: withBody("GET / HTTP/1.1\nHost: a\n", "x")},
		"order and case":         {sent: "GET / HTTP/1.1\nHost: a\nz: 1\nETag: 2\nUser-Agent: x\nz: 3\nuser-agent: y\nEmpty: \ntraceparent: 00-1-2-01\n\n"},
		"cookies":                {sent: "GET / HTTP/1.1\nHost: a\nCookie: a=\"q\"; j={\"k\":\"\\\\\"};b\nCookie: c=1\n\n"},
		"header of nearly 32KiB": {sent: "GET / HTTP/1.1\nHost: a\nCookie: " + strings.Repeat("c", 32<<10-40) + "\n\n"},
		"multipart":              {sent: withBody(post+"Content-Type: multipart/form-data; boundary=b\n", form)},
		"trailers":               {sent: post + "Trailer: X-Sum\nTransfer-Encoding: chunked\n\n2\nhi\n0\nX-Sum: 1\nundeclared: 2\n\n"},
		"hop-by-hop headers": {
			"GET / HTTP/1.1\nHost: a\nA: 1\nconnection: X-Hop, keep-alive\nx-hop: 1\nKeep-Alive: 5\nProxy-Authorization: s\nUpgrade: x\nA: 2\n\n",
			"GET / HTTP/1.1\nHost: a\nA: 1\nA: 2\n\n",
		},
		"framing named in Connection": {withBody(post+"Connection: Content-Length, Host\n", "x"), withBody(post, "x")},
		"h2c upgrade":                 {"GET / HTTP/1.1\nHost: a\nConnection: Upgrade, HTTP2-Settings\nUpgrade: h2c\nHTTP2-Settings: AA\n\n", getRequest},
		"absolute form":               {"GET https://b:1?q HTTP/1.1\nHost: a\n\n", "GET /?q HTTP/1.1\nHost: b:1\n\n"},
		"HTTP/1.0":                    {"GET //other.test/x HTTP/1.0\nHost: a\n\n", "GET //other.test/x HTTP/1.1\nHost: a\n\n"},
		"leading empty line":          {"\n" + getRequest, getRequest},
	} {
		t.Run(name, func(t *testing.T) {
			r := startNode(t, oneRoute)
			client, origin := r.send(c.sent), r.accept()
			header, body, _ := strings.Cut(cmp.Or(c.expected, c.sent), "\n\n")
			assert.Equal(t, header+"\n\n", origin.readForwardedHeader())
			origin.expect(body).send(okResponse)
			assert.Equal(t, "ok", client.readResponse().body)
		})
	}
}

func TestForwarding_PreservesResponses(t *testing.T) {
	t.Parallel()
	const status, chunked = "HTTP/1.1 200 OK\n", "Transfer-Encoding: chunked\n\n"
	const headRequest, http10Request = "HEAD / HTTP/1.1\nHost: a\n\n", "GET / HTTP/1.0\nHost: a\nConnection: keep-alive\n\n"
	for name, c := range map[string]struct {
		request, sent, expected string
		originCloses, last      bool
	}{
		"no headers added":    {sent: okResponse},
		"order and case":      {sent: withBody("HTTP/1.1 299 Fine\nSet-Cookie: a=1\nDate: Mon, 01 Jan 2001 00:00:00 GMT\nETag: x\nset-cookie: a=2\nContent-Encoding: a\nContent-Encoding: b\n", "x")},
		"large header":        {sent: withBody(status+"Big: "+strings.Repeat("b", 30<<10)+"\n", "x")},
		"large body":          {sent: withBody(status, strings.Repeat("0123456789", 200_000))},
		"trailers":            {sent: status + "Trailer: X-Sum\n" + chunked + "2\nhi\n0\nX-Sum: 1\nother: 2\n\n"},
		"early hints":         {sent: "HTTP/1.1 103 Early Hints\nLink: </a>\nX: 1\n\n" + okResponse},
		"HEAD with a length":  {request: headRequest, sent: status + "Content-Length: 5\n\n"},
		"HEAD without one":    {request: headRequest, sent: status + "\n"},
		"204":                 {sent: "HTTP/1.1 204 No Content\n\n"},
		"304":                 {sent: "HTTP/1.1 304 Not Modified\nContent-Length: 5\n\n"},
		"hop-by-hop headers":  {sent: withBody(status+"Connection: close, X-Hop\nX-Hop: 1\nKeep-Alive: 5\n", "ok"), expected: okResponse, originCloses: true},
		"close-delimited":     {sent: "HTTP/1.0 200 OK\n\nhi", expected: status + chunked + "2\nhi\n0\n\n", originCloses: true},
		"client sends close":  {request: "GET / HTTP/1.1\nHost: a\nConnection: close\n\n", sent: okResponse, expected: status + "Content-Length: 2\nConnection: close\n\nok", last: true},
		"HTTP/1.0 keep-alive": {request: http10Request, sent: "HTTP/1.1 103 Early Hints\n\n" + okResponse, expected: status + "Content-Length: 2\nConnection: keep-alive\n\nok"},
		"HTTP/1.0 unsized":    {request: http10Request, sent: status + chunked + "2\nhi\n0\n\n", expected: status + "Connection: close\n\nhi", last: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := startNode(t, oneRoute)
			client, origin := r.send(cmp.Or(c.request, getRequest)), r.accept()
			assert.NotContains(t, origin.readHeader(), "Connection")
			go func(origin *testConn) {
				_, _ = io.WriteString(origin, lineEndReplacer.Replace(c.sent))
				if c.originCloses {
					_ = origin.Close()
				}
			}(origin)
			client.expect(cmp.Or(c.expected, c.sent))
			if c.last {
				client.expectEOF()
				return
			}
			client.send(getRequest)
			if c.originCloses {
				origin = r.accept()
			}
			origin.readHeader()
			origin.send(okResponse)
			client.expect(okResponse)
		})
	}
}

func TestHTTP1_RejectsAmbiguousRequests(t *testing.T) {
	t.Parallel()
	r := startNode(t, "[[route]]\nrespond = 200")
	const post = "POST / HTTP/1.1\nHost: a\n"
	for sent, status := range map[string]int{
		post + "Content-Length: 2\nContent-Length: 2\n\nhi":              400,
		post + "Content-Length: 2, 2\n\nhi":                              400,
		post + "Content-Length: +2\n\nhi":                                400,
		post + "Content-Length: 99999999999999999999\n\n":                400,
		post + "Content-Length: 5\nTransfer-Encoding: chunked\n\n0\n\n":  400,
		post + "Transfer-Encoding: gzip, chunked\n\n0\n\n":               400,
		post + "Transfer-Encoding: identity\n\n":                         400,
		post + "Transfer-Encoding:\n chunked\n\n0\n\n":                   400,
		post + "Transfer Encoding: chunked\n\n0\n\n":                     400,
		post + "Transfer-Encoding : chunked\n\n0\n\n":                    400,
		"POST / HTTP/1.0\nHost: a\nTransfer-Encoding: chunked\n\n0\n\n":  400,
		post + "A: secret\rb\n\n":                                        400,
		post + "A: secret\x00b\n\n":                                      400,
		post + "A: 1␊B: 2\n\n":                                           400,
		"GET / HTTP/1.1␊Host: a␊␊":                                       400,
		"GET / HTTP/1.1\n\n":                                             400,
		"GET / HTTP/1.1\nHost: a\nHost: b\n\n":                           400,
		"GET / HTTP/1.1\nHost: a:b\n\n":                                  400,
		"GET / HTTP/1.1\nHost: a:1:2\n\n":                                400,
		"GET / HTTP/1.1\nHost: [::1\n\n":                                 400,
		"GET / HTTP/1.1\nHost: [a]\n\n":                                  400,
		"GET / HTTP/1.1\nHost: a,b\n\n":                                  400,
		"GET / HTTP/1.1\nHost: a/secret\n\n":                             400,
		"GET / HTTP/1.1\nHost: secret@a\n\n":                             400,
		"GET /a#secret HTTP/1.1\nHost: a\n\n":                            400,
		"GET /a secret HTTP/1.1\nHost: a\n\n":                            400,
		"GET secret HTTP/1.1\nHost: a\n\n":                               400,
		"GET /\n\n":                                                      400,
		"\x16\x03\x01":                                                   400,
		"GET / HTTP/9.9\nHost: a\n\n":                                    505,
		"CONNECT a:443 HTTP/1.1\nHost: a:443\n\n":                        501,
		post + "Expect: unknown\n\n":                                     417,
		post + "Cookie: " + strings.Repeat("c", 40<<10) + "\n\n":         431,
		"GET /" + strings.Repeat("a", 40<<10) + " HTTP/1.1\nHost: a\n\n": 414,
	} {
		client := r.send(sent + getRequest)
		actual := client.readResponse()
		label := sent[:min(len(sent), 80)]
		assert.Equal(t, status, actual.status, "%q", label)
		assert.Equal(t, "application/problem+json", actual.header.Get("Content-Type"), "%q", label)
		assert.NotContains(t, actual.body, "secret", "%q", label)
		assert.True(t, actual.closesConnection, "%q", label)
		client.expectEOF()
	}
}

func TestForwarding_TruncatedUploadNeverLooksComplete(t *testing.T) {
	t.Parallel()
	const chunked = "POST / HTTP/1.1\nHost: a\nTransfer-Encoding: chunked\n\n2\nhi\n"
	for name, c := range map[string]struct{ start, then string }{
		"shorter than Content-Length": {"POST / HTTP/1.1\nHost: a\nContent-Length: 20\n\nhi", ""},
		"no last chunk":               {chunked, ""},
		"bad chunk size":              {chunked, "X\n"},
		"bare line feed":              {chunked, "1␊a\n0\n\n"},
	} {
		t.Run(name, func(t *testing.T) {
			r := startNode(t, oneRoute+upstreamSection+"request_buffer_size = '1B'\n")
			client, origin := r.send(c.start), r.accept()
			request, err := http.ReadRequest(origin.in)
			require.NoError(t, err)
			client.send(c.then)
			if c.then == "" {
				require.NoError(t, client.Conn.(*net.TCPConn).CloseWrite())
			}
			_, err = io.ReadAll(request.Body)
			require.Error(t, err)
			require.NoError(t, origin.Close())
			assert.Equal(t, http.StatusBadRequest, client.readResponse().status)
			client.expectEOF()
		})
	}
}

func TestForwarding_TruncatedResponseNeverLooksComplete(t *testing.T) {
	t.Parallel()
	const chunked = "HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n2\nhi\n"
	for name, c := range map[string]struct{ request, sent string }{
		"shorter than Content-Length": {getRequest, "HTTP/1.1 200 OK\nContent-Length: 20\n\nhi"},
		"truncated while spliced":     {getRequest, "HTTP/1.1 200 OK\nContent-Length: 2000000\n\nhi"},
		"no last chunk":               {getRequest, chunked},
		"to HTTP/1.0":                 {"GET / HTTP/1.0\nHost: a\n\n", chunked},
	} {
		t.Run(name, func(t *testing.T) {
			r := startNode(t, oneRoute)
			client, origin := r.send(c.request), r.accept()
			origin.readHeader()
			origin.send(c.sent)
			actual, err := http.ReadResponse(client.in, nil)
			require.NoError(t, err)
			defer actual.Body.Close()
			require.NoError(t, origin.Close())
			body, err := io.ReadAll(actual.Body)
			require.Error(t, err)
			assert.Contains(t, []string{"", "hi"}, string(body))
		})
	}
}

func TestHTTP1_PipelinedRequestsGetOneResponseEach(t *testing.T) {
	t.Parallel()
	r := startNode(t, "[[route]]\nrespond = 204")
	// The body looks like requests, and the large header makes the read buffer grow.
	large := "GET / HTTP/1.1\nHost: a\nBig: " + strings.Repeat("b", 9000) + "\n\n"
	client := r.send(withBody("POST / HTTP/1.1\nHost: a\n", strings.Repeat(getRequest, 1000)) + large + getRequest + "GET / HTTP/1.1\nHost: a\nConnection: close\n\n")
	all, err := client.readAll()
	require.NoError(t, err)
	assert.Regexp(t, `^(HTTP/1.1 204 No Content\nDate: .*\n\n){3}HTTP/1.1 204 No Content\nDate: .*\nConnection: close\n\n$`, all)
}

func TestHTTP1_ReportsFasthttpErrorsInLargeHeaders(t *testing.T) {
	t.Parallel()
	r := startNode(t, "[[route]]\nrespond = 204")
	line := "GET /" + strings.Repeat("p", 5000) + " HTTP/1.1\nBig: " + strings.Repeat("b", 9000) + "\n"
	for headers, cause := range map[string]string{
		"Host: \n": "missing required host header in request",
		"Host: a\nContent-Type: a/b\ncontent-type:c/d\n": "conflicting content-type headers",
		"Host: a\nTrailer: X-Forwarded-For\n":            "contain forbidden trailer",
	} {
		assert.Contains(t, r.send(line+headers+"\n").readResponse().body, `"The request is malformed: `+cause+`."`)
	}
}
