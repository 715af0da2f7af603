package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/letsencrypt/pebble/v2/ca"
	"github.com/letsencrypt/pebble/v2/db"
	"github.com/letsencrypt/pebble/v2/va"
	"github.com/letsencrypt/pebble/v2/wfe"
	"github.com/miekg/dns"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
)

// A pebbleCA is an ACME CA on loopback that requires a client certificate.
type pebbleCA struct {
	*httptest.Server
	caFile, clientCertFile string
	roots                  *x509.CertPool
	store                  *db.MemoryStore
	finalizedOrderCount    atomic.Int32
}

// startLoopbackDNS starts a name server that resolves every name to 127.0.0.1.
func startLoopbackDNS(t *testing.T) (address string) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	go dns.ActivateAndServe(l, nil, dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) { //nolint:errcheck // It stops with the listener.
		reply := new(dns.Msg).SetReply(query)
		if q := query.Question[0]; q.Qtype == dns.TypeA {
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.IP{127, 0, 0, 1}}}
		}
		_ = w.WriteMsg(reply)
	}))
	return l.Addr().String()
}

// startPebble starts a CA that validates HTTP-01 at httpAddress and TLS-ALPN-01 at
// tlsAddress. For an empty address it uses a reserved port on which nothing listens.
func startPebble(t *testing.T, httpAddress, tlsAddress string) *pebbleCA {
	// Pebble has no other way to take these, and t.Setenv would forbid parallel tests.
	for name, value := range map[string]string{"PEBBLE_VA_NOSLEEP": "1", "PEBBLE_WFE_NONCEREJECT": "0", "PEBBLE_AUTHZREUSE": "0"} {
		require.NoError(t, os.Setenv(name, value)) //nolint:usetesting // See above.
	}
	getPort := func(address string) int {
		if address == "" {
			address = testkit.ReserveAddress(t)
		}
		return int(netip.MustParseAddrPort(address).Port())
	}
	logger, directory := log.New(io.Discard, "", 0), t.TempDir()
	p := &pebbleCA{caFile: filepath.Join(directory, "ca.pem"), clientCertFile: filepath.Join(directory, "client.pem"), roots: x509.NewCertPool(), store: db.NewMemoryStore()}
	issuer := ca.New(logger, p.store, "", "ecdsa", 0, 1, map[string]ca.Profile{"default": {ValidityPeriod: 90 * 24 * 3600}})
	p.roots.AddCert(issuer.GetRootCert(0).Cert)
	validator := va.New(logger, getPort(httpAddress), getPort(tlsAddress), false, startLoopbackDNS(t), p.store)
	frontEnd := wfe.New(logger, p.store, validator, issuer, []string{"pebble.test"}, false, false, 0, 0)
	handler := frontEnd.Handler()
	p.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if filepath.Dir(r.URL.Path) == "/finalize-order" {
			p.finalizedOrderCount.Add(1)
		}
		handler.ServeHTTP(w, r)
	}))
	p.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	p.Config.ErrorLog = logger
	p.StartTLS()
	t.Cleanup(p.Close)
	require.NoError(t, os.WriteFile(p.caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.Certificate().Raw}), 0o600))
	testkit.WriteSelfSigned(t, p.clientCertFile)
	return p
}

// formatListener returns a [[listener]] section that orders hosts from this CA.
func (p *pebbleCA) formatListener(address, hosts string) string {
	return fmt.Sprintf("[[route]]\nrespond = 204\n[[listener]]\naddress = '%s'\n[listener.acme]\nhosts = %s\naccept_terms = true\nca = %q\nclient_cert = %q\ndirectory = %q\n",
		address, hosts, p.caFile, p.clientCertFile, p.URL+wfe.DirectoryPath)
}

// waitForCertificate returns the certificate for serverName once it is one from this CA.
func (p *pebbleCA) waitForCertificate(t *testing.T, address, serverName string) (leaf *x509.Certificate) {
	t.Helper()
	testkit.WaitUntil(t, "a certificate from Pebble is served for "+serverName, func() bool {
		leaf = fetchCertificate(address, &tls.Config{ServerName: serverName, RootCAs: p.roots})
		return leaf != nil
	})
	return leaf
}

// fetchCertificate returns nil if the handshake fails.
func fetchCertificate(address string, config *tls.Config) *x509.Certificate {
	conn, err := tls.Dial("tcp", address, config)
	if err != nil {
		return nil
	}
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0]
}
