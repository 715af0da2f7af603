package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
)

// A rotatingPKI gives servers a TLS configuration that accepts only clients with the
// current CA and client certificate, and records which servers have had such a client.
type rotatingPKI struct {
	config    atomic.Pointer[tls.Config]
	directory string
}

// rotate replaces the CA, the servers' certificate and the client's files.
func (p *rotatingPKI) rotate(t *testing.T) (connected *sync.Map) {
	ca := testkit.NewKeyPair(t, nil, x509.Certificate{IsCA: true})
	server := testkit.NewKeyPair(t, ca, x509.Certificate{})
	certificate, err := tls.X509KeyPair([]byte(server.CertPEM), []byte(server.KeyPEM))
	require.NoError(t, err)
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
	config.ClientCAs.AddCert(ca.Certificate)
	connected = new(sync.Map)
	p.config.Store(&tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		clone := config.Clone()
		clone.VerifyConnection = func(tls.ConnectionState) error {
			connected.Store(hello.Conn.LocalAddr().String(), true)
			return nil
		}
		return clone, nil
	}})
	require.NoError(t, os.WriteFile(filepath.Join(p.directory, "ca.pem"), []byte(ca.CertPEM), 0o600))
	testkit.NewKeyPair(t, ca, x509.Certificate{}).WriteFile(t, filepath.Join(p.directory, "client.pem"))
	return connected
}

// startServer starts a server that closes each connection after the handshake and at most one HTTP request.
func (p *rotatingPKI) startServer(t *testing.T) (address string) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "1") }))
	server.Config.SetKeepAlivesEnabled(false)
	server.Config.ErrorLog, server.Config.ReadTimeout = log.New(io.Discard, "", 0), time.Second
	server.TLS = &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		return p.config.Load().GetConfigForClient(hello)
	}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestTLSFiles_RotateForEveryClientWithoutReload(t *testing.T) {
	t.Parallel()
	n := nodetest.New(t, "")
	pki := &rotatingPKI{directory: n.Dir}
	connected := pki.rotate(t)
	const files = "ca = 'ca.pem'\nclient_cert = 'client.pem'\n"
	const notifier = "events = ['gate.*']\n" + files
	addresses := map[string]string{}
	config := "[[route]]\nupstream = 'shop'\n[gauge.load]\nsource = 'push'\n[gate.g]\ntype = 'watermark'\ngauge = 'load'\nhigh = 2\nlow = 1\n"
	for name, section := range map[string]string{
		"upstream": "[upstream.shop]\nservers = ['https://ADDRESS']\n" + files,
		"gauge":    "[gauge.polled]\nsource = 'json'\nurl = 'https://ADDRESS'\npath = '@this'\nevery = '200ms'\n" + files,
		"webhook":  "[notifier.hook]\ntype = 'webhook'\nurl = 'https://ADDRESS'\n" + notifier,
		"mail":     "[notifier.mail]\ntype = 'mail'\nurl = 'smtps://ADDRESS'\nfrom = 'a@example.com'\nto = 'b@example.com'\n" + notifier,
		"redis":    "[gauge.jobs]\nsource = 'redis'\nkeys = ['a']\nevery = '200ms'\nurl = 'rediss://ADDRESS?ca=DIRECTORY/ca.pem&cert=DIRECTORY/client.pem'\n",
	} {
		addresses[name] = pki.startServer(t)
		config += strings.NewReplacer("ADDRESS", addresses[name], "DIRECTORY", n.Dir).Replace(section)
	}
	n.Configure(config)
	n.Start()
	waitForConnections := func(load int) {
		n.MustCallAPI("PUT", "/api/v1/gauges/load", fmt.Sprintf(`{"value": %d}`, load))
		for name, address := range addresses {
			testkit.WaitUntil(t, name+" connects with the current files", func() bool {
				n.Get("/")
				_, isConnected := connected.Load(address)
				return isConnected
			})
		}
	}
	waitForConnections(3)
	connected = pki.rotate(t)
	waitForConnections(0)
	testkit.WaitUntil(t, "both files are reported", func() bool { return len(n.GetEvents("certificate.renewed")) == 2 })
	assert.Empty(t, n.GetEvents("config.reloaded"))
}

func TestTLSFiles_ExpiryFailsValidationButNotStart(t *testing.T) {
	t.Parallel()
	n := nodetest.New(t, "[upstream.shop]\nservers = ['https://"+testkit.ReserveAddress(t)+"']\nca = 'a.pem'\n"+
		"[[listener]]\naddress = '${LISTEN}'\ncertificate = { cert = 'a.pem' }\n")
	expired := testkit.NewKeyPair(t, nil, x509.Certificate{NotBefore: time.Now().AddDate(0, 0, -1)})
	expired.WriteFile(t, filepath.Join(n.Dir, "a.pem"))
	output, err := n.Run("validate")
	require.Error(t, err)
	expectedError := fmt.Sprintf(": the certificate in %s/a.pem expired at %s", n.Dir, expired.NotAfter.Format(time.RFC3339))
	assert.Contains(t, output, "proxy.toml:3: upstream.shop.ca"+expectedError)
	assert.Contains(t, output, "listener[1].certificate[1]"+expectedError)

	n.Start()
	assert.Contains(t, waitForEvent(t, n, "certificate.expired"), "a.pem expired at")
	assert.Contains(t, n.CallAPI("GET", "/metrics", "").Body, fmt.Sprintf(`a.pem"} %g`, float64(expired.NotAfter.Unix())))
}
