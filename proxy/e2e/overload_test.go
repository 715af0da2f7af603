package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

func TestFixedLimit_RejectsUntilOverriddenAndSkipsExemptRoute(t *testing.T) {
	t.Parallel()
	service := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hold" {
			<-r.Context().Done()
		}
	}))
	t.Cleanup(service.Close)
	n := nodetest.Start(t, fmt.Sprintf(`
upstream.shop = { servers = [%q], limit = 1, max_wait = "20ms" }
route = [{ upstream = "shop" }, { upstream = "shop", path = "/free", limit = "off" }]`, service.URL))
	go func() {
		if response, err := http.Get(n.URL + "/hold"); err == nil { // It stops with the node.
			_ = response.Body.Close()
		}
	}()
	testkit.WaitUntil(t, "the permit is acquired", func() bool { return n.GetItem("gauges", "upstream.shop.inflight").Get("value").Int() == 1 })

	assert.Equal(t, 503, n.Get("/").Status)
	assert.Equal(t, 200, n.Get("/free").Status)
	assert.EqualValues(t, 1, n.GetItem("upstreams", "shop").Get("limiter.refused_by_reason.timeout").Int())
	assert.Contains(t, n.MustCallAPI("GET", "/metrics", "").Body, `tidegate_limiter_refused_total{reason="timeout",upstream="shop"} 1`)

	assert.Equal(t, 400, n.CallAPI("PATCH", "/api/v1/upstreams/shop", `{"limit": 0}`).Status)
	n.MustCallAPI("PATCH", "/api/v1/upstreams/shop", `{"limit": "adaptive"}`)
	assert.Equal(t, 200, n.Get("/").Status)
	n.MustCallAPI("DELETE", "/api/v1/upstreams/shop/override", "")
	assert.Equal(t, "fixed", n.GetItem("upstreams", "shop").Get("limiter.mode").String())
}

func TestSharedQuota_SurvivesLeaderAndRedisLoss(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	config := fmt.Sprintf(`
cluster = { name = "test", redis = %q }
upstream.shop.servers = ["127.0.0.1:1"]
gate.quota = { type = "rate", rate = "10/h" }
route = [{ respond = 200, gates = ["quota"] }]`, redis.URL())
	getClusterStatus := func(n *nodetest.Node, member string) string {
		return n.GetItem("upstreams", "shop").Get("limiter.cluster." + member).String()
	}
	a := nodetest.Start(t, config)
	testkit.WaitUntil(t, "the first node leads", func() bool { return getClusterStatus(a, "leading") == "true" })
	b := nodetest.Start(t, config)
	testkit.WaitUntil(t, "both nodes report two members", func() bool { return getClusterStatus(a, "nodes") == "2" && getClusterStatus(b, "nodes") == "2" })

	testkit.WaitUntil(t, "the quota is used up", func() bool { return a.Get("/").Status == 429 })
	testkit.WaitUntil(t, "the other node reports the exhausted quota", func() bool {
		a.Get("/")
		return b.MustCallAPI("POST", "/api/v1/explain", `{"method": "GET", "url": "http://shop/"}`).JSON("status").Int() == 429
	})
	rejection := b.Get("/")
	require.Equal(t, 429, rejection.Status)
	assert.Regexp(t, `^\d{3,4}$`, rejection.Header.Get("Retry-After"))

	a.Kill()
	testkit.WaitUntil(t, "the other node leads", func() bool { return getClusterStatus(b, "leading") == "true" && getClusterStatus(b, "nodes") == "1" })
	redis.Kill()
	testkit.WaitUntil(t, "the node is disconnected from Redis", func() bool { return !b.MustCallAPI("GET", "/api/v1/cluster", "").JSON("connected").Bool() })
	assert.Equal(t, 429, b.Get("/").Status)
	assert.Empty(t, getClusterStatus(b, "nodes"), "the adaptive limit is no longer shared")
}
