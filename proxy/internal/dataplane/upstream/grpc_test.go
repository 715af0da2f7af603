package upstream

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

func newGRPCCall(timeout string) *fakeClient {
	c := newRequest("POST", "/shop.Shop/Watch", "Content-Type", "application/grpc", "Grpc-Timeout", timeout)
	c.ex.Protocol = exchange.HTTP2
	return c
}

func TestGRPCDeadline_ExtendsOnlyDefaultResponseTimeout(t *testing.T) {
	t.Parallel()
	u := newFixture(t, "", startHTTPServer(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery == "hang" {
			<-r.Context().Done()
		}
		time.Sleep(3 * shortTimeout)
		w.Header().Set("Grpc-Status", "0")
	}).URL)
	for keys, isDefault := range map[string]bool{"": true, "response_timeout = '60s'": false} {
		cfg, err := config.Parse("proxy.toml", "[upstream.shop]\nservers = ['127.0.0.1:1']\n[[route]]\nupstream = 'shop'\n"+keys)
		require.NoError(t, err)
		timeouts, c := cfg.Routes[0].RouteForwarding, newGRPCCall("10M")
		timeouts.ResponseTimeout = shortTimeout
		if isDefault {
			c.mustFetch(t, u.Forwarder(timeouts))
			c = newGRPCCall("")
		}
		c.ex.Target = []byte("/?hang")
		requireErrorCode(t, exchange.ResponseTimeout, c.sendTo(u.Forwarder(timeouts)))
	}
}

func TestGRPCDeadline_AbortsPermit(t *testing.T) {
	for name, tc := range map[string]struct {
		timeout, status string
		expected        exchange.Outcome
	}{
		"DEADLINE_EXCEEDED after the deadline":  {"1n", "4", exchange.Aborted},
		"CANCELLED after the deadline":          {"1n", "1", exchange.Aborted},
		"reset after the deadline":              {"1n", "", exchange.Aborted},
		"DEADLINE_EXCEEDED before the deadline": {"1H", "4", exchange.Failed},
		"reset before the deadline":             {"1H", "", exchange.Failed},
		"OK after the deadline":                 {"1n", "0", exchange.Served},
	} {
		u := newFixture(t, "", startHTTPServer(t, func(w http.ResponseWriter, _ *http.Request) {
			if tc.status == "" {
				panic(http.ErrAbortHandler)
			}
			w.Header().Set("Grpc-Status", tc.status)
		}).URL)
		c := newGRPCCall(tc.timeout)
		assert.Equal(t, tc.status == "", c.sendTo(u) != nil, name)
		assert.Equal(t, tc.expected, <-c.outcomes, name)
		assert.Equal(t, tc.expected == exchange.Aborted, c.isAbandoned.Load(), name)
		assert.Equal(t, tc.expected == exchange.Failed, u.Status().Failures == 1, name)
	}
}

func TestGRPCSubscription_DropsPermitWithoutHeader(t *testing.T) {
	u := newFixture(t, "", startHTTPServer(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }).URL)
	u.idleTimeouts.BeforeData = shortTimeout
	for _, c := range []*fakeClient{newGRPCCall(""), newGRPCCall("50S").withStreamedBody(httpmsg.UnknownLength)} {
		done := c.sendAsync(u)
		assert.Equal(t, exchange.Dropped, c.waitForOutcome(t))
		c.isDisconnected.Store(true)
		requireErrorCode(t, exchange.ClientDisconnected, <-done)
		assert.False(t, c.isAbandoned.Load())
	}
}
