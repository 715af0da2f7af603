package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
)

// newUndialedFixture returns an upstream of n servers that no test connects to.
func newUndialedFixture(t testing.TB, keys string, n int) fixture {
	return newFixture(t, keys, makeLoopbackAddresses(n)...)
}

func makeLoopbackAddresses(n int) (servers []string) {
	for i := range n {
		servers = append(servers, fmt.Sprint("127.0.0.1:", i+1))
	}
	return servers
}

// A fakeResolver resolves every name to its addresses, and fails if it has none.
type fakeResolver []string

func (r fakeResolver) LookupNetIP(context.Context, string, string) (addresses []netip.Addr, err error) {
	for _, text := range r {
		addresses = append(addresses, netip.MustParseAddr(text))
	}
	if len(r) == 0 {
		err = errors.New("no such host")
	}
	return addresses, err
}

func (f fixture) getAddresses() (addresses []string) {
	for _, server := range f.Status().Servers {
		addresses = append(addresses, server.Address)
	}
	return addresses
}

func TestResolveHosts_AddsServerForEachAddress(t *testing.T) {
	u := newFixture(t, "", "https://shop.test", "localhost:81")
	resolveTo := func(addresses ...string) []string {
		u.dns.Resolver = fakeResolver(addresses)
		u.resolveHosts(t.Context())
		return u.getAddresses()
	}
	assert.Equal(t, []string{"shop.test:443", "localhost:81"}, u.getAddresses())
	assert.Equal(t, []string{"127.0.0.2:443", "[::1]:443", "localhost:81"}, resolveTo("::1", "::ffff:127.0.0.2", "127.0.0.2"))
	kept := u.servers[0]
	assert.Equal(t, "shop.test", kept.dialer.TLS.Config().ServerName)
	expected := []string{"127.0.0.2:443", "127.0.0.3:443", "localhost:81"}
	assert.Equal(t, expected, resolveTo("127.0.0.3", "127.0.0.2"))
	assert.Same(t, kept, u.servers[0])
	resolveTo()
	assert.Equal(t, expected, resolveTo(), "a failed lookup keeps the previous addresses")
	assert.Equal(t, []string{"upstream.unresolved"}, u.getEventKinds())
}

// A hangingResolver resolves only its own host. Any other lookup hangs until its timeout.
type hangingResolver string

func (r hangingResolver) LookupNetIP(ctx context.Context, _, host string) ([]netip.Addr, error) {
	if host != string(r) {
		<-ctx.Done()
	}
	return []netip.Addr{netip.MustParseAddr("127.0.0.2")}, ctx.Err()
}

func TestResolveHosts_ResolvesHostWhileManyLookupsHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		servers := []string{"working.test:80"}
		for i := range 100 {
			servers = append(servers, fmt.Sprintf("hanging%d.test:80", i))
		}
		u := newFixture(t, "", servers...)
		u.dns.Resolver = hangingResolver("working.test")
		u.resolveHosts(t.Context())
		assert.Equal(t, "127.0.0.2:80", u.getAddresses()[0])
	})
}

func TestDiscover_OverridesConfiguredServersAcrossReloads(t *testing.T) {
	u := newUndialedFixture(t, "", 1)
	u.Discover([]url.URL{{Scheme: "http", Host: "127.0.0.1:7"}})
	u.Configure(parseSettings(t, "", "127.0.0.1:2"))
	assert.Equal(t, []string{"127.0.0.1:7"}, u.getAddresses())
	u.Discover(nil)
	assert.Equal(t, []string{"127.0.0.1:2"}, u.getAddresses())
}
