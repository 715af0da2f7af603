package dnscache

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// A fakeResolver has the addresses of each host, separated by spaces. A lookup of any other host hangs.
type fakeResolver map[string]string

func (r fakeResolver) LookupNetIP(ctx context.Context, _, host string) (addresses []netip.Addr, err error) {
	if r[host] == "" {
		<-ctx.Done()
	}
	for text := range strings.FieldsSeq(r[host]) {
		addresses = append(addresses, netip.MustParseAddr(text))
	}
	return addresses, ctx.Err()
}

func TestRefresh_KeepsAddressesAndReportsFirstFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		resolver := fakeResolver{"a.test": "::1 ::ffff:127.0.0.2"}
		var changes []error
		cache := &Cache{Resolver: resolver, Timeout: time.Second, OnChange: func(_ string, err error) { changes = append(changes, err) }}
		for _, addresses := range []string{"::1 ::ffff:127.0.0.2", "127.0.0.2 ::1", "", "", "127.0.0.2 ::1", ""} {
			resolver["a.test"] = addresses
			cache.Refresh(t.Context(), []string{"a.test", "a.test"})
			assert.Equal(t, "[127.0.0.2 ::1]", fmt.Sprint(cache.Get("a.test")))
		}
		assert.Equal(t, []error{nil, context.DeadlineExceeded, context.DeadlineExceeded}, changes)
	})
}

func TestRefresh_DoesNotDelayResultsBehindSlowHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := &Cache{Resolver: fakeResolver{"b.test": "127.0.0.2"}, Timeout: time.Hour}
		cache.OnChange = func(_ string, err error) { assert.NoError(t, err, "a cancellation is not a failure") }
		go cache.Refresh(t.Context(), []string{"a.test", "b.test"})
		synctest.Wait()
		assert.Len(t, cache.Get("b.test"), 1)
	})
}

func TestAddMissing_LooksUpOnlyNewHostsAndRemovesOthers(t *testing.T) {
	resolver := fakeResolver{"kept.test": "127.0.0.1", "removed.test": "127.0.0.2", "new.test": "127.0.0.3"}
	cache := &Cache{Resolver: resolver, Timeout: time.Minute}
	cache.AddMissing(t.Context(), []string{"kept.test", "removed.test"})
	resolver["kept.test"] = "127.0.0.9"
	cache.AddMissing(t.Context(), []string{"kept.test", "new.test", "::ffff:127.0.0.4"})
	for host, expected := range map[string]string{
		"kept.test": "[127.0.0.1]", "removed.test": "[]", "new.test": "[127.0.0.3]", "::ffff:127.0.0.4": "[127.0.0.4]",
	} {
		assert.Equal(t, expected, fmt.Sprint(cache.Get(host)), host)
	}
}
