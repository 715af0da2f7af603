package notify

import (
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/config"
)

// startConnectProxy returns the address of a proxy that tunnels every CONNECT to
// targetAddress, and the requests that it receives.
func startConnectProxy(t *testing.T, targetAddress string) (string, <-chan *http.Request) {
	requests := make(chan *http.Request, 1)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests <- r
		target, err := net.Dial("tcp", targetAddress)
		if !assert.NoError(t, err) {
			return
		}
		defer target.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if !assert.NoError(t, err) {
			return
		}
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, target) }()
		_, _ = io.Copy(target, client)
	}))
	t.Cleanup(proxy.Close)
	return proxy.Listener.Addr().String(), requests
}

func TestHTTPNotifiers_UseHTTPSProxy(t *testing.T) {
	methods := make(chan string, 1)
	target := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { methods <- r.Method }))
	defer target.Close()
	caFile := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: target.Certificate().Raw}), 0o600))
	proxyAddress, requests := startConnectProxy(t, target.Listener.Addr().String())
	t.Setenv("HTTPS_PROXY", "http://u:p@"+proxyAddress)
	t.Setenv("NO_PROXY", "other.localhost")

	// Loopback addresses and "localhost" itself are never proxied. Its subdomains are.
	_, port, _ := net.SplitHostPort(target.Listener.Addr().String())
	host := "hooks.localhost:" + port
	for notifierType, newSender := range map[string]func(*config.Notifier) sender{"webhook": newWebhookSender, "slack": newSlackSender, "alertmanager": newAlertmanagerSender} {
		cfg := parseNotifier(t, `type = %q, url = "https://%s/", ca = %q, server_name = "127.0.0.1"`, notifierType, host, caFile)
		require.NoError(t, newSender(cfg)(t.Context(), hostileEvent), notifierType)
		assert.Equal(t, http.MethodPost, <-methods)
		require.Len(t, requests, 1, notifierType)
		connect := <-requests
		assert.Equal(t, "CONNECT "+host, connect.Method+" "+connect.Host)
		assert.Equal(t, "Basic dTpw", connect.Header.Get("Proxy-Authorization"))
	}
}
