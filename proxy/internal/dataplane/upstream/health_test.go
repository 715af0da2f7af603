package upstream

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/upstream/health"
	"github.com/tidegate/tidegate/proxy/internal/platform/http1"
)

func TestHealthCheck_ExcludesFailingServersUnlessAllFail(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, keys string) {
		var isFailing [3]atomic.Bool
		var urls []string
		for i := range isFailing {
			urls = append(urls, startHTTPServer(t, func(w http.ResponseWriter, r *http.Request) {
				if r.RequestURI == "/health?deep" && r.Host == "check.test" && isFailing[i].Load() {
					w.WriteHeader(http.StatusServiceUnavailable)
				}
				fmt.Fprint(w, i)
			}).URL)
		}
		u := newFixture(t, keys+"slow_start = '0s'\nhealth = {path = '/health?deep', host = 'check.test', every = '20ms', timeout = '1m'}", urls...)
		u.startMaintenance(t)
		fetchFromAll := func(expectedUpCount int) (bodies string) {
			testkit.WaitUntil(t, "the expected number of servers is up", func() bool { return u.Status().Up == expectedUpCount })
			for range 3 {
				bodies += newGET().mustFetch(t, u)
			}
			return bodies
		}
		isFailing[0].Store(true)
		assert.NotContains(t, fetchFromAll(2), "0")
		isFailing[1].Store(true)
		assert.Contains(t, fetchFromAll(1), "1", "more than half would be excluded")
		assert.Equal(t, "health check: status 503", u.Status().Servers[0].LastError)
		isFailing[2].Store(true)
		assert.ElementsMatch(t, []byte("012"), []byte(fetchFromAll(0)))
		isFailing[0].Store(false)
		assert.Contains(t, fetchFromAll(1), "0")
		assert.Equal(t, []string{"server.down", "server.down", "server.down", "server.up"}, u.getEventKinds())
	})
}

func TestHealthCheck_OnlyConnectsWithoutPath(t *testing.T) {
	listeningAddress, _ := startRawServer(t, func(serverConn) {})
	u := newFixture(t, "health = {every = '10ms', timeout = '1m'}", testkit.ReserveAddress(t), listeningAddress)
	u.startMaintenance(t)
	testkit.WaitUntil(t, "one server is down", func() bool { return u.Status().Servers[0].State == health.Down })
	assert.Equal(t, health.Up, u.Status().Servers[1].State)
}

func TestHealthCheck_SendsPathUnchangedAndReadsOnlyHeader(t *testing.T) {
	const path = "//a%2Fb/../c?next=http://x.test/"
	for name, tc := range map[string]struct{ response, expectedError string }{
		"endless body":       {chunkedHeaderOK + "1\r\na\r\n", ""},
		"until close":        {statusLineOK + "\r\n", ""},
		"large header":       {makeHeaderOfSize(http1.MaxHeaderSize), ""},
		"folded header":      {statusLineOK + "A: 1\r\n 2\r\nContent-Length: 0\r\n\r\n", ""},
		"HTTP/1.0 chunked":   {"HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", ""},
		"space before colon": {statusLineOK + "A : 1\r\n\r\n", ""},
		"redirect":           {"HTTP/1.1 302 Found\r\nLocation: /\r\nContent-Length: 0\r\n\r\n", ""},
		"interim, error":     {"HTTP/1.1 103 Early Hints\r\n\r\n" + errorResponse, "health check: status 500"},
	} {
		headers := make(chan string, 1)
		address, _ := startRawServer(t, func(w serverConn) { headers <- w.readHeader(); w.writeString(tc.response); w.readAll() })
		u := newFixture(t, "health = {path = '"+path+"', timeout = '1m'}", address)
		u.health.CheckAll(t.Context(), u.getConfig().Health)
		assert.Equal(t, tc.expectedError, u.Status().Servers[0].LastError, name)
		assert.ElementsMatch(t, []string{"GET " + path + " HTTP/1.1", "Host: " + address, "User-Agent: tidegate-health-check", "Connection: close"},
			strings.Split(strings.TrimSpace(<-headers), "\r\n"), name)
	}
}

func TestHealthCheck_VerifiesTLSAndTimesOut(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, keys string) {
		url, file := startTLSServer(t, func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/hang" {
				<-r.Context().Done()
			}
		})
		runCheck := func(moreKeys string) (lastError string) {
			u := newFixture(t, keys+moreKeys, url)
			u.health.CheckAll(t.Context(), u.getConfig().Health)
			return u.Status().Servers[0].LastError
		}
		assert.Empty(t, runCheck("ca = '"+file+"'\nhealth = {path = '/', timeout = '1m'}"))
		assert.Contains(t, runCheck("health = {path = '/', timeout = '1m'}"), "certificate signed by unknown authority")
		assert.Regexp(t, `no response within timeout \(200ms\)|connect timeout`, runCheck("ca = '"+file+"'\nhealth = {path = '/hang', timeout = '200ms'}"))
	})
}

func TestHealthCheck_AcceptsTheHeadersThatForwardingAccepts(t *testing.T) {
	for name, c := range map[string]struct {
		response string
		isValid  bool
	}{
		"bare line feeds":     {"HTTP/1.0 200 OK\nA: 1\n\n", true},
		"repeated length":     {statusLineOK + "Content-Length: 0\r\nContent-Length: 0\r\n\r\n", true},
		"largest header":      {makeHeaderOfSize(http1.MaxHeaderSize), true},
		"conflicting lengths": {statusLineOK + "Content-Length: 0\r\nContent-Length: 1\r\n\r\n", false},
		"header too large":    {makeHeaderOfSize(http1.MaxHeaderSize + 1), false},
	} {
		address, _ := startRawServer(t, func(w serverConn) { w.readHeader(); w.writeString(c.response) })
		u := newFixture(t, "health = {path = '/', timeout = '1m'}", address)
		u.health.CheckAll(t.Context(), u.getConfig().Health)
		lastError := u.Status().Servers[0].LastError
		assert.Equal(t, c.isValid, lastError == "", "%s: %s", name, lastError)
	}
}
