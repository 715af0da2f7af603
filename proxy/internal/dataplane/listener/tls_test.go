package listener_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
)

const tlsSettings = "certificate = { cert = 'a.pem' }\n"

// writeCertificate writes a self-signed certificate and its key to one file.
func (r *testNode) writeCertificate(file string, names ...string) *x509.Certificate {
	return testkit.WriteSelfSigned(r.t, filepath.Join(r.directory, file), names...)
}

func (r *testNode) writeFile(file string, content []byte) {
	require.NoError(r.t, os.WriteFile(filepath.Join(r.directory, file), content, 0o600))
}

func newTrustingConfig(cert *x509.Certificate) *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(cert)
	return &tls.Config{RootCAs: roots}
}

// fetchCertificate returns the certificate that the listener presents for the server name.
func (r *testNode) fetchCertificate(name string) *x509.Certificate {
	conn, err := tls.Dial("tcp", r.address, &tls.Config{ServerName: name, InsecureSkipVerify: true})
	require.NoError(r.t, err)
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0]
}

func TestTLS_SelectsCertificateByNameAndReloadsFiles(t *testing.T) {
	t.Parallel()
	r := newTestNode(t)
	first, wildcard, exact := r.writeCertificate("a.pem", "a.test"), r.writeCertificate("b.pem", "*.b.test"), r.writeCertificate("c.pem", "c.B.test")
	r.start("certificate = [{ cert = 'a.pem' }, { cert = 'b.pem' }, { cert = 'c.pem', key = 'c.pem' }]\n" + fixedRoute)
	for name, expected := range map[string]*x509.Certificate{"": first, "other.test": first, "x.b.test": wildcard, "y.x.b.test": first, "C.b.test": exact} {
		assert.True(t, expected.Equal(r.fetchCertificate(name)), name)
	}

	renewed := r.writeCertificate("a.pem", "a.test", "new.test")
	r.writeFile("b.pem", []byte("half a renewal"))
	testkit.WaitUntil(t, "both changes are detected", func() bool {
		return len(r.getEvents("certificate.renewed")) > 0 && len(r.getEvents("certificate.failed")) > 0
	})
	assert.True(t, renewed.Equal(r.fetchCertificate("a.test")))
	assert.True(t, wildcard.Equal(r.fetchCertificate("x.b.test")))
	assert.ErrorContains(t, r.Reload(), "b.pem holds no PEM certificate")
}

func TestTLS_SurvivesParkingAndCarriesLargeBodies(t *testing.T) {
	t.Parallel()
	r := newTestNode(t)
	cert := r.writeCertificate("a.pem")
	r.start(tlsSettings + "trusted_proxies = '127.0.0.1'\nproxy_protocol = true\n" + oneRoute)
	r.serveOrigin(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Content-Length", "1000000")
		fmt.Fprintf(w, "%1000000s", request.Header.Get("X-Forwarded-For")+" "+request.Header.Get("X-Forwarded-Proto"))
	})
	trust := newTrustingConfig(cert)
	trust.ServerName = "127.0.0.1"
	client := newTestConn(t, tls.Client(r.send("PROXY TCP6 2001:db8::1 ::1 1 2\n").Conn, trust), nil)
	client.send(getRequest).readResponse()
	assert.Equal(t, "2001:db8::1 https", strings.TrimSpace(client.send(getRequest).readResponse().body))
}

// A bufferingConn connection keeps what is written, once it has somewhere to keep it.
type bufferingConn struct {
	net.Conn
	buffered *bytes.Buffer
}

func (c *bufferingConn) Write(p []byte) (int, error) {
	if c.buffered != nil {
		return c.buffered.Write(p)
	}
	return c.Conn.Write(p)
}

// The poller reports only bytes in the socket, not those that the TLS layer has buffered.
func TestTLS_ServesRecordsThatWereReadAhead(t *testing.T) {
	t.Parallel()
	r := newTestNode(t)
	r.writeCertificate("a.pem")
	r.start(tlsSettings + fixedRoute)
	raw := &bufferingConn{Conn: r.send("").Conn}
	client := newTestConn(t, tls.Client(raw, &tls.Config{InsecureSkipVerify: true}), nil)
	client.send(getRequest).readResponse()

	raw.buffered = new(bytes.Buffer)
	client.send(getRequest).send(getRequest).send(getRequest)
	_, err := raw.Conn.Write(raw.buffered.Next(raw.buffered.Len() - 1))
	require.NoError(t, err)
	assert.Equal(t, "fixed", client.readResponse().body)
	assert.Equal(t, "fixed", client.readResponse().body)
	_, err = raw.buffered.WriteTo(raw.Conn)
	require.NoError(t, err)
	assert.Equal(t, "fixed", client.readResponse().body)
}

func runProgram(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := exec.Command(testkit.RequireProgram(t, program), args...).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

func TestCurlAndH2load_WorkOverEveryProtocol(t *testing.T) {
	t.Parallel()
	r, plain, redirecting := newTestNode(t), testkit.ReserveAddress(t), testkit.ReserveAddress(t)
	r.writeCertificate("a.pem")
	r.start(fmt.Sprintf("%s[[listener]]\naddress = '%s'\n[[listener]]\naddress = '%s'\nredirect_https = true\n%s", tlsSettings, plain, redirecting, oneRoute))
	r.serveOrigin(func(w http.ResponseWriter, request *http.Request) {
		fmt.Fprint(w, request.Header.Get("X-Forwarded-Proto"), " ", request.RequestURI, " ", request.FormValue("k"))
	})
	curl := func(args ...string) string {
		return runProgram(t, "curl", append([]string{"-q", "-sS", "--noproxy", "*", "-k", "-d", "k=v", "-w", " %{http_version}"}, args...)...)
	}
	assert.Equal(t, "https /a%2Fb v 2", curl("--http2", "https://"+r.address+"/a%2Fb"))
	assert.Equal(t, "https / v 1.1", curl("--http1.1", "https://"+r.address))
	assert.Equal(t, "http / v 2", curl("--http2-prior-knowledge", "http://"+plain))
	assert.Equal(t, "http / v 1.1", curl("--http2", "http://"+plain))
	assert.Equal(t, "https /x?y v 2", curl("-L", "http://"+redirecting+"/x?y"))
	assert.Equal(t, "This port speaks TLS: use https:// here.\n", r.send(getRequest).readResponse().body)
	for _, url := range []string{"https://" + r.address, "http://" + plain} {
		assert.Contains(t, runProgram(t, "h2load", "-n", "200", "-c", "2", "-m", "8", url), "status codes: 200 2xx")
	}
}
