package registry

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
)

// This test only calls CheckAddress, and dials nothing.
func TestAllowlist_ChecksAddresses(t *testing.T) {
	newAllowlist := func(registryTOML string) Allowlist {
		return newTestRegistry(t, store.NewMemoryStore(), "a", registryTOML).settings.Load().allowlist
	}
	defaultAllowlist, fullAllowlist := newAllowlist(""), newAllowlist(`allow = ["0.0.0.0/0", "::/0"]`)
	for _, ip := range []string{"127.0.0.2", "::1", "10.1.2.3", "::ffff:192.168.0.1", "fd12::1"} {
		assert.NoError(t, defaultAllowlist.CheckAddress(netip.MustParseAddr(ip)))
	}
	for _, ip := range []string{"192.0.2.1", "::ffff:192.0.2.1", "172.32.0.1", "2001:db8::1"} {
		assert.ErrorContains(t, defaultAllowlist.CheckAddress(netip.MustParseAddr(ip)), "outside [registry] allow")
		assert.NoError(t, fullAllowlist.CheckAddress(netip.MustParseAddr(ip)))
	}
	for _, ip := range []string{"169.254.1.1", "::ffff:169.254.1.1", "fe80::1%lo", "fd00:ec2::1", "0.0.0.0", "::", "224.0.0.1"} {
		assert.ErrorContains(t, fullAllowlist.CheckAddress(netip.MustParseAddr(ip)), "never allowed")
	}
}

// waitForFirstPoll returns the instance once it has been polled.
func waitForFirstPoll(t *testing.T, r *Registry, healthURL string) (i Instance) {
	id := mustRegister(t, r, healthURL)
	testkit.WaitUntil(t, "it is polled", func() bool {
		i, _ = r.GetInstance(id)
		return i.Status != Unknown
	})
	return i
}

func TestRegistry_DialsOnlyAllowedAddresses(t *testing.T) {
	t.Parallel()
	var wasReached atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { wasReached.Store(true) }))
	defer server.Close()
	r := newTestRegistry(t, store.NewMemoryStore(), "a", `allow = ["127.0.0.2"]`)
	runInBackground(t, r.Run)

	for _, reg := range []Registration{{HealthURL: server.URL}, {HealthURL: "http://127.0.0.2", ManagementURL: server.URL}} {
		_, err := r.Register(reg)
		require.ErrorContains(t, err, "127.0.0.1 is outside [registry] allow")
	}
	byName := waitForFirstPoll(t, r, strings.Replace(server.URL, "127.0.0.1", "localhost", 1))
	assert.Equal(t, Offline, byName.Status)
	assert.Contains(t, byName.Error, "outside [registry] allow")
	assert.False(t, wasReached.Load())

	for _, host := range []string{"127.0.0.1", "localhost", "127.0.0.2"} {
		_, err := r.RecordHeartbeat(Heartbeat{Application: "web", Host: host, Port: "9"})
		require.NoError(t, err)
	}
	r.reconcile()
	servers, _, rejectionErr := r.NewDiscovery("web").Update(t.Context())
	assert.Equal(t, []url.URL{{Scheme: "http", Host: net.JoinHostPort("127.0.0.2", "9")}}, servers)
	assert.ErrorContains(t, rejectionErr, "outside [registry] allow")
}

func TestPoller_IgnoresRedirectsAndLimitsBodySize(t *testing.T) {
	t.Parallel()
	mux := http.NewServeMux()
	mux.Handle("/moved", http.RedirectHandler("/elsewhere", http.StatusFound))
	mux.HandleFunc("/elsewhere", func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
	mux.HandleFunc("/large", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.Copy(w, bytes.NewReader(make([]byte, maxResponseBytes+1)))
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	r := newTestRegistry(t, store.NewMemoryStore(), "a", "")
	runInBackground(t, r.Run)
	assert.Equal(t, "the health endpoint returned 302", waitForFirstPoll(t, r, server.URL+"/moved").Error)
	assert.Equal(t, "the response body is larger than 1 MiB", waitForFirstPoll(t, r, server.URL+"/large").Error)
}

func TestRegistry_EnforcesMaxInstances(t *testing.T) {
	r := newTestRegistry(t, store.NewMemoryStore(), "a", "max_instances = 2")
	recordHeartbeat := func(name string) error {
		_, err := r.RecordHeartbeat(Heartbeat{Application: "shop", Instance: name})
		return err
	}
	id := mustRegister(t, r, "http://127.0.0.1/health")
	require.NoError(t, recordHeartbeat("first"))
	require.ErrorIs(t, recordHeartbeat("second"), ErrFull)
	_, err := r.Register(Registration{Name: "shop", HealthURL: "http://127.0.0.2/health"})
	require.ErrorIs(t, err, ErrFull)

	require.NoError(t, recordHeartbeat("first"), "existing instances are still accepted")
	mustRegister(t, r, "http://127.0.0.1/health")
	r.Deregister(id)
	r.reconcile()
	require.NoError(t, recordHeartbeat("second"))
}
