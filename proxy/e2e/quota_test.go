package e2e

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/concurrencytest"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

// startBlockedService returns a service that sends no response until unblock is called.
func startBlockedService(t *testing.T) (service *concurrencytest.Service, unblock func()) {
	blocked, unblock := context.WithCancel(t.Context())
	return concurrencytest.StartService(t, func(context.Context) { <-blocked.Done() }), unblock
}

func getLimiterValue(n *nodetest.Node, path string) int64 {
	return n.GetItem("upstreams", "shop").Get("limiter." + path).Int()
}

func TestFixedLimit_HoldsThroughRename(t *testing.T) {
	t.Parallel()
	for name, template := range map[string]string{
		"upstream": `upstream.%[1]s = { servers = [%[2]q], limit = 5, max_wait = "2m" }
			route = [{ name = %[1]q, upstream = %[1]q }]`,
		"route and upstream": `upstream.%[1]s = { servers = [%[2]q], max_wait = "2m" }
			route = [{ name = %[1]q, upstream = %[1]q, limit = 5 }]`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			service, unblock := startBlockedService(t)
			n := nodetest.Start(t, fmt.Sprintf(template, "shop", service.URL))
			waitForOld := concurrencytest.SendRequests(t, n.URL, 455)
			testkit.WaitUntil(t, "the requests have arrived", func() bool { return n.GetItem("gauges", "route.shop.inflight").Get("value").Int() == 455 })
			n.Reload(fmt.Sprintf(template, "store", service.URL))
			waitForNew := concurrencytest.SendRequests(t, n.URL, 20)
			testkit.WaitUntil(t, "the requests have arrived", func() bool { return n.GetItem("gauges", "route.store.inflight").Get("value").Int() == 20 })
			unblock()
			assert.Equal(t, map[int]int{200: 455}, waitForOld())
			assert.Equal(t, map[int]int{200: 20}, waitForNew())
			peak, _ := service.TakeConcurrency()
			assert.Equal(t, 5, peak)
		})
	}
}

func TestRateGate_HoldsThroughRenameAndReload(t *testing.T) {
	t.Parallel()
	const template = `gate.%[1]s = { type = "rate", rate = "%[2]d/day" }
		route = [{ respond = 200, gates = [%[1]q] }]`
	n := nodetest.Start(t, fmt.Sprintf(template, "quota", 1))
	require.Equal(t, 200, n.Get("/").Status)
	n.Reload(fmt.Sprintf(template, "allowance", 2))
	assert.Equal(t, 429, n.Get("/").Status)
}

func TestFixedLimit_IsSharedUntilClusterIsRemoved(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	service, _ := startBlockedService(t)
	formatConfig := func(limit int) string {
		return fmt.Sprintf("upstream.shop = { servers = [%q], limit = %d, max_wait = '2m' }\nroute = [{ upstream = 'shop' }]\n", service.URL, limit)
	}
	a := nodetest.Start(t, formatConfig(12)+formatClusterSection(redis.URL(), "a"))
	b := nodetest.Start(t, formatConfig(12)+formatClusterSection(redis.URL(), "b"))
	waitForShares := func(permits int64) {
		t.Helper()
		testkit.WaitUntil(t, fmt.Sprint("each node has permits: ", permits), func() bool {
			return getLimiterValue(a, "limit") == permits && getLimiterValue(b, "limit") == permits
		})
	}
	waitForShares(6)
	a.MustCallAPI("PATCH", "/api/v1/upstreams/shop", `{"limit": 10}`)
	waitForShares(5)
	a.MustCallAPI("DELETE", "/api/v1/upstreams/shop/override", "")
	waitForShares(6)

	redis.Kill()
	a.Reload(formatConfig(4) + formatClusterSection(redis.URL(), "a"))
	b.Reload(formatConfig(4) + formatClusterSection(redis.URL(), "b"))
	waitForShares(2)
	concurrencytest.SendRequests(t, a.URL, 10)
	concurrencytest.SendRequests(t, b.URL, 10)
	testkit.WaitUntil(t, "the limit is reached", func() bool {
		return getLimiterValue(a, "waiting") == 8 && getLimiterValue(b, "waiting") == 8 && service.GetInFlight() == 4
	})
	a.Reload(formatConfig(4))
	assert.EqualValues(t, 4, getLimiterValue(a, "limit"))
}
