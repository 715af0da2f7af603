package upstream

import (
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
)

func TestHTTP2_RelaysHeadersEarlyHintsAndGRPCErrors(t *testing.T) {
	server := startHTTPServer(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "HTTP/2.0 shop.test", r.Proto+" "+r.Host)
		assert.Equal(t, http.Header{"Content-Type": {"application/grpc+proto"}, "Te": {"trailers"}, "X-A": {"2", "1"}}, r.Header)
		w.WriteHeader(http.StatusEarlyHints)
		w.Header()["Date"] = nil
		w.Header().Set("Trailer", "Grpc-Status")
		assert.NoError(t, http.NewResponseController(w).Flush())
		w.Header().Set("Grpc-Status", "14")
	})
	c := newRequest("GET", "/", "x-a", "2", "content-type", "application/grpc+proto", "X-A", "1")
	c.ex.Protocol, c.ex.AcceptsTrailers = exchange.HTTP2, true
	c.mustFetch(t, newFixture(t, "", server.URL))
	assert.Equal(t, []int{103}, c.interimStatuses)
	assert.Equal(t, "Trailer: Grpc-Status|", formatHeaders(c.Header.Headers))
	assert.Equal(t, "Grpc-Status: 14|", formatHeaders(c.Trailers))
	assert.NotEqual(t, exchange.Served, <-c.outcomes)
}

func TestHTTP2_ResetStreamDoesNotEndResponse(t *testing.T) {
	server := startHTTPServer(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "half")
		assert.NoError(t, http.NewResponseController(w).Flush())
		panic(http.ErrAbortHandler)
	})
	c := newGET()
	requireErrorCode(t, exchange.Truncated, c.sendTo(newFixture(t, "protocol = 'http2'", server.URL)))
	assert.False(t, c.isEnded)
}
