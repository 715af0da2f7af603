package e2e

import (
	"io"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit/nodetest"
)

// newNTLMServer returns the URL of a server that keeps NTLM's handshake state for
// each connection.
func newNTLMServer(t *testing.T) string {
	var states sync.Map // By remote address.
	return startHTTPServer(t, func(w http.ResponseWriter, r *http.Request) {
		state, _ := states.Load(r.RemoteAddr)
		switch credentials := r.Header.Get("Authorization"); {
		case credentials == "NTLM negotiate":
			states.Store(r.RemoteAddr, "challenged")
			w.Header().Set("WWW-Authenticate", "NTLM challenge")
			w.WriteHeader(http.StatusUnauthorized)
		case credentials == "NTLM authenticate" && state == "challenged", state == "authenticated":
			states.Store(r.RemoteAddr, "authenticated")
		default:
			w.Header().Set("WWW-Authenticate", "NTLM")
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
}

func TestNTLM_AuthenticatesOnlyItsOwnClient(t *testing.T) {
	t.Parallel()
	n := nodetest.Start(t, formatUpstreamConfig(newNTLMServer(t), newNTLMServer(t)))
	transport := &http.Transport{MaxConnsPerHost: 1}
	defer transport.CloseIdleConnections()
	for _, step := range []struct {
		credentials string
		expected    int
	}{{"", 401}, {"NTLM negotiate", 401}, {"NTLM authenticate", 200}, {"", 200}, {"", 200}} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, n.URL, nil)
		require.NoError(t, err)
		if step.credentials != "" {
			request.Header.Set("Authorization", step.credentials)
		}
		response, err := transport.RoundTrip(request)
		require.NoError(t, err)
		_, _ = io.Copy(io.Discard, response.Body)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, step.expected, response.StatusCode, step.credentials)
		for range 5 {
			assert.Equal(t, http.StatusUnauthorized, n.Do("GET", n.URL, "").Status, "another client")
		}
	}
}
