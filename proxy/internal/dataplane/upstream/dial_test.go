package upstream

import (
	"io"
	"net"
	"net/http"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/netpoll"
)

// This test is not parallel, since it lowers the whole process's descriptor limit.
func TestDescriptorShortage_IsNotCountedAgainstServer(t *testing.T) {
	url := startHTTPServer(t, func(http.ResponseWriter, *http.Request) {}).URL
	require.Positive(t, netpoll.GetFreeDescriptors()) // The first call caches the limit, so it must precede Setrlimit.
	for _, protocol := range []string{"http1", "http2"} {
		u := newFixture(t, "protocol = '"+protocol+"'\neject_after = 1\nhealth = {path = '/', down_after = 1}", url)
		var original syscall.Rlimit
		require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &original))
		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: original.Max}))
		c := newGET()
		err := c.sendTo(u)
		u.health.CheckAll(t.Context(), u.settings.Load().Health)
		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &original))

		requireErrorCode(t, exchange.OutOfSockets, err)
		assert.Equal(t, exchange.Dropped, <-c.outcomes)
		assert.Zero(t, u.Status().Failures)
		assert.Empty(t, u.getEventKinds())
		newGET().mustFetch(t, u)
	}
}

func TestDial_ConnectsByIPv6AddressAndHostName(t *testing.T) {
	listener, err := net.Listen("tcp", "[::1]:0")
	require.NoError(t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "six") })}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	assert.Equal(t, "six", newGET().mustFetch(t, newFixture(t, "", listener.Addr().String())))

	_, port, _ := net.SplitHostPort(listener.Addr().String())
	u := newFixture(t, "", "shop.test:"+port)
	u.dns.Resolver = fakeResolver{"::1"}
	u.resolveHosts(t.Context())
	assert.Equal(t, "six", newGET().mustFetch(t, u))
}
