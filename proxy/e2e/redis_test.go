package e2e

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/redisconn"
	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
	"github.com/tidegate/tidegate/sdk/heartbeat"
)

// startVerifiedCluster starts two nodes and verifies that a pushed gauge, an override, an event
// and a heartbeat propagate through the Redis at redisURL.
func startVerifiedCluster(t *testing.T, redisURL string) (a, b *nodetest.Node) {
	a = nodetest.Start(t, clusterGateConfig+formatClusterSection(redisURL, "a"))
	b = nodetest.Start(t, clusterGateConfig+formatClusterSection(redisURL, "b"))
	a.MustCallAPI("PUT", "/api/v1/gauges/load", `{"value": 60}`)
	waitForStatus(t, b, 503)
	b.MustCallAPI("PATCH", "/api/v1/gates/busy", `{"mode": "off"}`)
	waitForStatus(t, a, 200)
	testkit.WaitUntil(t, "the event propagates", func() bool { return len(a.GetEvents("admin.changed")) == 1 })

	url, err := redisconn.Parse(redisURL)
	require.NoError(t, err)
	client := url.NewClient()
	defer client.Close()
	ctx, stopHeartbeats := context.WithCancel(t.Context())
	defer stopHeartbeats()
	heartbeatErrors := make(chan error, 1)
	go func() {
		heartbeatErrors <- heartbeat.Run(ctx, heartbeat.ToRedis(client, "test"), heartbeat.Instance{Application: "shop", Name: "web", Every: time.Second})
	}()
	waitForInstanceStatus(t, a, "web", "UP")
	waitForInstanceStatus(t, b, "web", "UP")
	stopHeartbeats()
	require.NoError(t, <-heartbeatErrors)
	waitForInstanceStatus(t, a, "web", "")
	return a, b
}

// getDocumentedACLArgs returns the redis-server arguments that create the ACL user in docs/cluster.md.
func getDocumentedACLArgs(t *testing.T, password string) []string {
	page, err := os.ReadFile(filepath.Join(nodetest.FindModuleRoot(t), "docs", "cluster.md"))
	require.NoError(t, err)
	rules := regexp.MustCompile(`ACL SETUSER (.*)`).FindStringSubmatch(string(page))
	require.NotNil(t, rules)
	return strings.Fields("--user " + strings.Replace(rules[1], "PASSWORD", password, 1))
}

func TestCluster_WorksWithRedisTLSAndACL(t *testing.T) {
	t.Parallel()
	address, pem := testkit.ReserveAddress(t), filepath.Join(t.TempDir(), "redis.pem")
	testkit.WriteSelfSigned(t, pem)
	_, port, _ := net.SplitHostPort(address)
	redis := redistest.Start(t, append(getDocumentedACLArgs(t, "hunter2"),
		"--tls-port", port, "--tls-cert-file", pem, "--tls-key-file", pem, "--tls-ca-cert-file", pem)...)
	url := fmt.Sprintf("rediss://tidegate:hunter2@%s?ca=%s&cert=%[2]s&key=%[2]s", address, pem)
	a, _ := startVerifiedCluster(t, url)
	denied, err := redis.NewClient().ACLLog(t.Context(), 10).Result()
	require.NoError(t, err)
	assert.Empty(t, denied)

	for invalidURL, expectedError := range map[string]string{
		strings.Replace(url, "hunter2", "hunter22", 1): "WRONGPASS",
		strings.Replace(url, "ca="+pem+"&", "", 1):     "certificate",
	} {
		a.Reload(clusterGateConfig + formatClusterSection(invalidURL, "a"))
		// On a busy machine the first sync can time out before the handshake fails.
		testkit.WaitUntil(t, "the cluster error contains "+expectedError, func() bool {
			return strings.Contains(a.MustCallAPI("GET", "/api/v1/cluster", "").JSON("error").Str, expectedError)
		})
		assert.NotContains(t, a.MustCallAPI("GET", "/api/v1/status", "").Body+a.Output(), "hunter2")
	}
}

func TestCluster_WorksWithRedisCluster(t *testing.T) {
	t.Parallel()
	redis := redistest.StartCluster(t, getDocumentedACLArgs(t, "hunter2")...)
	startVerifiedCluster(t, strings.Replace(redis.URL(), "://", "://tidegate:hunter2@", 1))
}

func TestCluster_FollowsSentinelFailover(t *testing.T) {
	t.Parallel()
	redis := redistest.StartSentinel(t)
	a, b := startVerifiedCluster(t, redis.URL())
	redis.Master.Kill()
	a.MustCallAPI("PATCH", "/api/v1/gates/busy", `{"mode": "closed"}`)
	waitForStatus(t, b, 503)
	waitForInstanceStatus(t, b, "a", "UP")
}

func TestCluster_LoadsStateBeforeFirstRequest(t *testing.T) {
	t.Parallel()
	service := nodetest.Start(t, "[[route]]\nrespond = 204\n")
	redis := redistest.Start(t)
	config := strings.Replace(clusterGateConfig, "respond = 200", "upstream = 'shop'", 1) + "[upstream.shop]\ndiscover = 'shop'\n"
	n := nodetest.Start(t, config+formatClusterSection(redis.URL(), "a"))
	_, port, _ := net.SplitHostPort(service.Address)
	n.MustCallAPI("POST", "/api/v1/heartbeats", `{"application": "shop", "host": "127.0.0.1", "port": `+port+`, "every": "1h"}`)
	n.MustCallAPI("PATCH", "/api/v1/gates/busy", `{"high": 100}`)
	n.MustCallAPI("PUT", "/api/v1/gauges/load", `{"value": 60}`)
	client := redis.NewClient()
	testkit.WaitUntil(t, "Redis has all three", func() bool {
		getRecordsKey := func(table string) string { return redisconn.Keys("test").Key(table, "records") }
		return client.Exists(t.Context(), getRecordsKey("instances"), getRecordsKey("pushes"), getRecordsKey("overrides")).Val() == 3
	})

	n.Kill()
	n.Start()
	assert.Equal(t, 204, n.Get("/").Status)
	n.Reload(config + formatClusterSection(redis.URL()+"/0", "a")) // As when a password changes.
	assert.Equal(t, 204, n.Get("/").Status)
	assert.EqualValues(t, 60, n.GetItem("gauges", "load").Get("value").Int())
	assert.Empty(t, n.GetEvents("gate.closed"))
}

func TestCluster_PropagatesUpstreamOverrides(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	config := fmt.Sprintf("[upstream.shop]\nservers = [%q]\nlimit = 5\n", testkit.ReserveAddress(t))
	a := nodetest.Start(t, config+formatClusterSection(redis.URL(), "a"))
	b := nodetest.Start(t, config+formatClusterSection(redis.URL(), "b"))
	waitForMode := func(n *nodetest.Node, mode string) {
		testkit.WaitUntil(t, "the limiter is "+mode, func() bool { return n.GetItem("upstreams", "shop").Get("limiter.mode").Str == mode })
	}
	assert.Equal(t, 400, a.CallAPI("PATCH", "/api/v1/upstreams/shop", `{"limit": "some"}`).Status)
	assert.Equal(t, 404, a.CallAPI("PATCH", "/api/v1/upstreams/shed", `{"limit": 1}`).Status)
	a.MustCallAPI("PATCH", "/api/v1/upstreams/shop", `{"limit": "off"}`)
	waitForMode(b, "off")
	b.Reload(config + formatClusterSection(redis.URL(), "b"))
	waitForMode(b, "off")
	b.MustCallAPI("DELETE", "/api/v1/upstreams/shop/override", "")
	waitForMode(a, "fixed")
}
