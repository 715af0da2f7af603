package upstream

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/upstream/transport"
)

const shortTimeout = 50 * time.Millisecond

func TestTimeout_ExpiresOnSilentServer(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, keys string) {
		server := startHTTPServer(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/body" {
				assert.NoError(t, http.NewResponseController(w).Flush())
			}
			<-t.Context().Done()
		})
		u := newFixture(t, keys, server.URL)
		withoutHeader, withoutBody := newGET(), newRequest("GET", "/body")
		require.Contains(t, []exchange.ErrorCode{exchange.ResponseTimeout, exchange.ConnectTimeout},
			transport.GetErrorCode(withoutHeader.sendTo(u.Forwarder(config.RouteForwarding{ResponseTimeout: shortTimeout}))))
		requireErrorCode(t, exchange.ResponseTimeout, withoutBody.sendTo(u.Forwarder(config.RouteForwarding{ResponseTimeout: time.Hour, StallTimeout: shortTimeout})))
		assert.False(t, withoutBody.isEnded)
		assert.EqualValues(t, 2, u.Status().Requests, "a timeout is never retried")
		assert.Zero(t, u.Status().Servers[0].Idle)
	})
}

func TestTimeout_ExpiresIfServerDoesNotReadUpload(t *testing.T) {
	t.Parallel()
	u := newRawFixture(t, func(serverConn) { <-t.Context().Done() })
	c := newRequest("POST", "/").withBody(strings.Repeat("x", 32<<20))
	requireErrorCode(t, exchange.ResponseTimeout, c.sendTo(u.Forwarder(config.RouteForwarding{ResponseTimeout: time.Second})))
}
