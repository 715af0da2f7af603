package listener_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// Clients that alternate get the same pooled session, read buffer and parser.
func TestPooledSession_LeaksNothingBetweenClients(t *testing.T) {
	t.Parallel()
	r := startNode(t, oneRoute)
	r.serveOrigin(func(w http.ResponseWriter, request *http.Request) {
		fmt.Fprint(w, request.Host, request.RequestURI, request.Header.Get("Content-Type"), request.PostFormValue("k"))
	})
	const form = "application/x-www-form-urlencoded"
	long := "/" + strings.Repeat("l", 5000)
	requests := []struct {
		text, expectedBody string // An empty one means a 400, and the end of the connection.
	}{
		{"GET /a HTTP/1.1\nHost: a\n\n", "a/a"},
		{"\nGET /b HTTP/1.0\nHost: b\nConnection: keep-alive\n\n\n", "b/b"},
		{"GET " + long + " HTTP/1.1\nHost: c\n\n", "c" + long},
		{withBody("POST /d HTTP/1.1\nHost: d\nContent-Type: "+form+"\n", "k=v"), "d/d" + form + "v"},
		{"GET /e HTTP/1.1\n\n", ""},
		{"GET\nHost: f\n\n", ""},
		{"GET " + long + " HTTP/1.1 x\nHost: g\n\n", ""},
		{"GET /h HTTP/1.1\nHost: h\nHost: i\n\nGET /left-over HTTP/1.1\nHost: j\n\n", ""},
	}
	var clients [3]*testConn
	rapid.Check(t, func(t *rapid.T) {
		for range 5 {
			clientIndex, request := rapid.IntRange(0, len(clients)-1).Draw(t, "clientIndex"), rapid.SampledFrom(requests).Draw(t, "request")
			if clients[clientIndex] == nil {
				clients[clientIndex] = r.send("")
			}
			actual := clients[clientIndex].send(request.text).readResponse()
			if request.expectedBody != "" {
				require.Equal(t, request.expectedBody, actual.body)
				continue
			}
			require.Equal(t, http.StatusBadRequest, actual.status)
			clients[clientIndex].expectEOF()
			require.NoError(t, clients[clientIndex].Close())
			clients[clientIndex] = nil
		}
	})
}

func TestBlockedRequests_DelayNoOtherClient(t *testing.T) {
	t.Parallel()
	r := startNode(t, "[upstream.origin]\nservers = ['${ORIGIN}']\nlimit = 'off'\n"+fixedRoute+"path = '/fixed'\n"+oneRoute)
	const fixed = "GET /fixed HTTP/1.1\nHost: a\n\n"
	var clients, origins [100]*testConn
	for i := range clients {
		clients[i] = r.send(fixed)
		clients[i].readResponse()
	}
	for _, client := range clients {
		client.send(getRequest)
	}
	for i := range origins {
		origins[i] = r.accept()
		origins[i].readHeader()
	}
	assert.Equal(t, "fixed", r.send(fixed).readResponse().body)
	for _, origin := range origins {
		origin.send(okResponse)
	}
	for _, client := range clients {
		assert.Equal(t, "ok", client.readResponse().body)
	}
}
