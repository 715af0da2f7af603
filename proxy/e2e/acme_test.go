package e2e

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/letsencrypt/pebble/v2/wfe"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/acme"
	"golang.org/x/crypto/acme/autocert"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

const shopHosts = "['Shop.test']"

func formatRedirectListener(address string) string {
	return fmt.Sprintf("[[listener]]\naddress = '%s'\nredirect_https = true\n", address)
}

// getACMEStorage returns the directory in which n stores what comes from a CA on loopback.
func getACMEStorage(t *testing.T, n *nodetest.Node) string {
	directory := filepath.Join(n.Dir, "acme", "127.0.0.1")
	require.NoError(t, os.MkdirAll(directory, 0o700))
	return directory
}

func waitForEvent(t *testing.T, n *nodetest.Node, kind string) (message string) {
	t.Helper()
	testkit.WaitUntil(t, kind+" is recorded", func() bool { return len(n.GetEvents(kind)) > 0 })
	return n.GetEvents(kind)[0].Get("message").String()
}

func TestACME_SolvesTLSALPNChallengeAndStoresCertificate(t *testing.T) {
	t.Parallel()
	n := nodetest.New(t, "")
	pebble := startPebble(t, "", n.Address)
	n.Configure(pebble.formatListener(n.Address, shopHosts))
	n.Start()
	ordered := pebble.waitForCertificate(t, n.Address, "shop.test")
	assert.Nil(t, fetchCertificate(n.Address, &tls.Config{ServerName: "other.test", InsecureSkipVerify: true}), "only listed hosts are ordered")
	assert.Contains(t, n.CallAPI("GET", "/metrics", "").Body,
		fmt.Sprintf(`tidegate_certificate_expiry_timestamp_seconds{subject="shop.test"} %g`, float64(ordered.NotAfter.Unix())))

	pebble.Close()
	n.Kill()
	n.Start()
	assert.Equal(t, ordered, fetchCertificate(n.Address, &tls.Config{ServerName: "shop.test", RootCAs: pebble.roots}))
	assert.EqualValues(t, 1, pebble.finalizedOrderCount.Load())
}

func TestACME_RenewsWithHTTPChallenge(t *testing.T) {
	t.Parallel()
	n, httpAddress := nodetest.New(t, ""), testkit.ReserveAddress(t)
	pebble := startPebble(t, httpAddress, "")
	due := testkit.NewKeyPair(t, nil, x509.Certificate{DNSNames: []string{"shop.test"}, NotBefore: time.Now().AddDate(0, 0, -70), NotAfter: time.Now().AddDate(0, 0, 20)})
	due.WriteFile(t, filepath.Join(getACMEStorage(t, n), "shop.test"))
	n.Configure(pebble.formatListener(n.Address, shopHosts) + formatRedirectListener(httpAddress))
	n.Start()
	testkit.WaitUntil(t, "the first attempt ends", func() bool { return len(n.GetEvents("certificate.renewed"))+len(n.GetEvents("certificate.failed")) > 0 })
	require.Empty(t, n.GetEvents("certificate.failed"))
	pebble.waitForCertificate(t, n.Address, "shop.test")
	assert.Equal(t, 308, n.Do("GET", "http://"+httpAddress+"/.well-known/acme-challenge/other", "", "Host", "shop.test").Status)
}

func TestACME_ReportsFailedRenewalAndExpiry(t *testing.T) {
	t.Parallel()
	n, pebble := nodetest.New(t, ""), startPebble(t, "", "")
	expired := testkit.NewKeyPair(t, nil, x509.Certificate{DNSNames: []string{"shop.test"}, NotBefore: time.Now().AddDate(0, 0, -1)})
	expired.WriteFile(t, filepath.Join(getACMEStorage(t, n), "shop.test"))
	n.Configure(pebble.formatListener(n.Address, shopHosts))
	n.Start()
	assert.Regexp(t, "shop.test; the next attempt is within 1m0s: .*urn:ietf:params:acme:error:unauthorized - Failed to connect", waitForEvent(t, n, "certificate.failed"))
	assert.Contains(t, waitForEvent(t, n, "certificate.expired"), expired.NotAfter.Format(time.RFC3339))
	n.WaitUntilReady("the failure is logged", func() bool { return strings.Contains(n.Output(), "Could not get a certificate for shop.test") })
}

// orderWithAutocert fills storage as the release that used autocert did.
func orderWithAutocert(t *testing.T, pebble *pebbleCA, address, storage string) (*x509.Certificate, crypto.Signer) {
	clientCertificate, err := tls.LoadX509KeyPair(pebble.clientCertFile, pebble.clientCertFile)
	require.NoError(t, err)
	pebble.Client().Transport.(*http.Transport).TLSClientConfig.Certificates = []tls.Certificate{clientCertificate}
	manager := &autocert.Manager{
		Prompt: autocert.AcceptTOS, Cache: autocert.DirCache(storage),
		Client: &acme.Client{DirectoryURL: pebble.URL + wfe.DirectoryPath, HTTPClient: pebble.Client()},
	}
	listener, err := tls.Listen("tcp", address, manager.TLSConfig())
	require.NoError(t, err)
	defer listener.Close()
	go http.Serve(listener, http.NotFoundHandler()) //nolint:errcheck // It stops with the listener.
	return pebble.waitForCertificate(t, address, "shop.test"), manager.Client.Key
}

func TestACME_MigratesAutocertStorage(t *testing.T) {
	t.Parallel()
	n := nodetest.New(t, "")
	pebble, storage := startPebble(t, "", n.Address), getACMEStorage(t, n)
	stored, accountKey := orderWithAutocert(t, pebble, n.Address, storage)
	readAutocertFiles := func() (contents []string) {
		for _, name := range []string{"acme_account+key", "shop.test"} {
			content, err := os.ReadFile(filepath.Join(storage, name))
			require.NoError(t, err)
			contents = append(contents, string(content))
		}
		return contents
	}
	originalFiles := readAutocertFiles()

	n.Configure(pebble.formatListener(n.Address, "['shop.test', 'new.test']"))
	n.Start()
	assert.Equal(t, stored, fetchCertificate(n.Address, &tls.Config{ServerName: "shop.test", RootCAs: pebble.roots}))
	added := pebble.waitForCertificate(t, n.Address, "new.test")
	account, err := pebble.store.GetAccountByKey(accountKey.Public())
	require.NoError(t, err)
	assert.Equal(t, account.ID, pebble.store.GetCertificateBySerial(added.SerialNumber).AccountID)
	n.WaitUntilReady("the certificate is in certmagic's layout", func() bool {
		_, err := os.Stat(filepath.Join(storage, "certificates/127.0.0.1/shop.test/shop.test.json"))
		return err == nil
	})
	assert.EqualValues(t, 2, pebble.finalizedOrderCount.Load())
	assert.Equal(t, originalFiles, readAutocertFiles())
}

func TestACME_SharesChallengesAndCertificatesThroughRedis(t *testing.T) {
	t.Parallel()
	for _, challengeType := range []string{"http-01", "tls-alpn-01"} {
		t.Run(challengeType, func(t *testing.T) {
			t.Parallel()
			redis, ordering, responding := redistest.Start(t), nodetest.New(t, ""), nodetest.New(t, "")
			httpAddress := testkit.ReserveAddress(t)
			var pebble *pebbleCA
			if challengeType == "http-01" {
				pebble = startPebble(t, httpAddress, "")
			} else {
				pebble = startPebble(t, "", responding.Address)
			}
			// The CA reaches only the responding node, which cannot order: it lacks a client certificate.
			listener := strings.Replace(pebble.formatListener(responding.Address, shopHosts), "client_cert", "#", 1)
			responding.Configure(listener + formatRedirectListener(httpAddress) + formatClusterSection(redis.URL(), "responding"))
			responding.Start()
			waitForEvent(t, responding, "certificate.failed")
			ordering.Configure(pebble.formatListener(ordering.Address, shopHosts) + formatRedirectListener(testkit.ReserveAddress(t)) + formatClusterSection(redis.URL(), "ordering"))
			ordering.Start()
			assert.Equal(t, pebble.waitForCertificate(t, ordering.Address, "shop.test"), pebble.waitForCertificate(t, responding.Address, "shop.test"))
		})
	}
}

func TestACME_OrdersOnceForClusterAndSurvivesRedisLoss(t *testing.T) {
	t.Parallel()
	redis, a, b, c := redistest.Start(t), nodetest.New(t, ""), nodetest.New(t, ""), nodetest.New(t, "")
	pebble := startPebble(t, "", a.Address)
	for name, n := range map[string]*nodetest.Node{"a": a, "b": b, "c": c} {
		n.Configure(pebble.formatListener(n.Address, shopHosts) + formatClusterSection(redis.URL(), name))
	}
	a.Start()
	b.Start()
	ordered := pebble.waitForCertificate(t, a.Address, "shop.test")
	assert.Equal(t, ordered, pebble.waitForCertificate(t, b.Address, "shop.test"))
	assert.EqualValues(t, 1, pebble.finalizedOrderCount.Load())

	redis.Kill()
	b.Kill()
	a.Reload(pebble.formatListener(a.Address, "['shop.test', 'new.test']") + formatClusterSection(redis.URL(), "a"))
	pebble.waitForCertificate(t, a.Address, "new.test")
	a.Kill()
	a.Start()
	assert.Equal(t, ordered, fetchCertificate(a.Address, &tls.Config{ServerName: "shop.test", RootCAs: pebble.roots}), "after a start without Redis")

	pebble.Close()
	redis.Start() // Empty, so node c can only get what node a writes back.
	client := redis.NewClient()
	testkit.WaitUntil(t, "the certificate is written back", func() bool {
		return len(client.Keys(t.Context(), "*certificate:shop.test}:records").Val()) > 0
	})
	c.Start()
	assert.Equal(t, ordered, pebble.waitForCertificate(t, c.Address, "shop.test"))
}

func TestACME_SharesNothingWithoutSecret(t *testing.T) {
	t.Parallel()
	redis, n := redistest.Start(t), nodetest.New(t, "")
	pebble := startPebble(t, "", n.Address)
	n.Configure(pebble.formatListener(n.Address, shopHosts) + formatClusterSection(redis.URL(), "a") + "[admin]\naddress = '${ADMIN}'\n")
	n.Start()
	pebble.waitForCertificate(t, n.Address, "shop.test")
	n.WaitUntilReady("certificate.unshared is logged", func() bool { return strings.Contains(n.Output(), "certificate.unshared") })
	assert.Contains(t, n.Output(), "the same secret in [listener.acme]")
	keys, err := redis.NewClient().Keys(t.Context(), "*acme*").Result()
	require.NoError(t, err)
	assert.Empty(t, keys)
}
