package upstream

import (
	"io"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

func TestPrivateConnection_ServesOnlyItsOwnerAndClosesWithIt(t *testing.T) {
	var openCount atomic.Int64
	u := newRawFixture(t, func(w serverConn) {
		openCount.Add(1)
		defer openCount.Add(-1)
		user := "guest"
		for head := w.readHeader(); head != ""; head = w.readHeader() {
			if strings.Contains(head, "NTLM") {
				user = "alice"
			}
			w.writeString(statusLineOK + "Content-Length: 5\r\n\r\n" + user)
		}
	})
	getUser := func(connection exchange.Connection, address string, headers ...string) string {
		c := newRequest("GET", "/", headers...)
		c.ex.Connection, c.ex.Client = connection, netip.MustParseAddr(address)
		return c.mustFetch(t, u)
	}
	connection := new(fakeClient)
	assert.Equal(t, "alice", getUser(nil, "192.0.2.1", "Authorization", "NTLM x"), "a job")
	assert.Equal(t, "guest", getUser(nil, "192.0.2.1"))
	assert.Equal(t, "alice", getUser(connection, "192.0.2.1", "Authorization", "NTLM x"))
	u.runMaintenance(monotime.Now())
	for range 2 {
		assert.Equal(t, "guest", getUser(new(fakeClient), "192.0.2.1"))
		assert.Equal(t, "guest", getUser(connection, "192.0.2.2"), "another client of the same trusted proxy")
		assert.Equal(t, "alice", getUser(connection, "192.0.2.1"))
	}
	connection.isDisconnected.Store(true)
	u.runMaintenance(monotime.Now())
	testkit.WaitUntil(t, "only the shared connection is open", func() bool { return openCount.Load() == 1 })
}

func TestPrivateConnection_IsNotSharedOverHTTP2(t *testing.T) {
	u := newFixture(t, "protocol = 'http2'", startHTTPServer(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.RemoteAddr)
	}).URL)
	shared := newGET().mustFetch(t, u)
	assert.NotEqual(t, shared, newRequest("GET", "/", "Authorization", "Negotiate x").mustFetch(t, u))
	assert.Equal(t, shared, newGET().mustFetch(t, u))
}
