package e2e

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

const clusterGateConfig = `
[gauge.load]
source = "push"
combine = "sum"
stale_after = "10m"
[gate.busy]
type = "watermark"
gauge = "load"
high = 50
low = 25
[[route]]
name = "all"
path = "/"
respond = 200
gates = ["busy"]
`

func formatClusterSection(redis, node string) string {
	return fmt.Sprintf("\n[cluster]\nredis = %q\nname = 'test'\nnode = %q\nheartbeat = '300ms'\n", redis, node)
}

func waitForStatus(t *testing.T, n *nodetest.Node, status int) {
	t.Helper()
	testkit.WaitUntil(t, fmt.Sprint("the node responds with ", status), func() bool { return n.Get("/").Status == status })
}

func TestSingleNode_AppliesPushesAndOverrides(t *testing.T) {
	t.Parallel()
	n := nodetest.Start(t, clusterGateConfig)
	n.MustCallAPI("PUT", "/api/v1/gauges/load", `{"value": 30, "instance": "a"}`)
	assert.Equal(t, 200, n.Get("/").Status)
	n.MustCallAPI("PUT", "/api/v1/gauges/load", `{"value": 30, "instance": "b"}`)
	assert.Equal(t, 503, n.Get("/").Status)

	n.MustCallAPI("PATCH", "/api/v1/gates/busy", `{"high": 100}`)
	merged := n.MustCallAPI("PATCH", "/api/v1/gates/busy", `{"low": 70}`)
	assert.JSONEq(t, `{"high": 100, "low": 70}`, merged.JSON("settings").Raw)
	assert.Equal(t, "1h0m0s", merged.JSON("expires").Time().Sub(merged.JSON("made").Time()).String())
	n.Reload(clusterGateConfig)
	assert.Equal(t, 200, n.Get("/").Status)
	assert.Equal(t, "busy", n.MustCallAPI("GET", "/api/v1/status", "").JSON("overrides.0.name").Str)

	for body, expectedError := range map[string]string{
		`{"low": 200}`: "less than high", `{"hihg": 1}`: "hihg", `{"mode": "of"}`: "did you mean", `{"high": "x"}`: "high", `{"for": 5}`: "duration",
	} {
		refused := n.CallAPI("PATCH", "/api/v1/gates/busy", body)
		assert.Equal(t, 400, refused.Status, body)
		assert.Contains(t, refused.Body, expectedError)
	}
	assert.Equal(t, 404, n.CallAPI("PATCH", "/api/v1/gates/idle", `{"mode": "off"}`).Status)
	assert.Equal(t, 404, n.CallAPI("PUT", "/api/v1/gauges/idle", `{"value": 1}`).Status)
	assert.Equal(t, 400, n.CallAPI("PUT", "/api/v1/gauges/load", `{}`).Status)

	n.MustCallAPI("DELETE", "/api/v1/gates/busy/override", "")
	assert.Equal(t, 503, n.Get("/").Status)
	n.MustCallAPI("PATCH", "/api/v1/gates/busy", `{"mode": "off", "for": "500ms"}`)
	testkit.WaitUntil(t, "the override expires", func() bool { return len(n.GetEvents("override.expired")) == 1 })
	assert.Equal(t, 503, n.Get("/").Status)
}

func TestCluster_SurvivesRedisOutage(t *testing.T) {
	t.Parallel()
	redis := redistest.New(t)
	a := nodetest.Start(t, clusterGateConfig+formatClusterSection(redis.URL(), "a"))
	b := nodetest.Start(t, clusterGateConfig+formatClusterSection(redis.URL(), "b"))

	early := a.MustCallAPI("PATCH", "/api/v1/gates/busy", `{"high": 40, "for": "forever"}`)
	assert.False(t, early.JSON("shared").Bool())
	assert.Contains(t, early.JSON("warning").Str, "Redis is unreachable")
	a.MustCallAPI("PUT", "/api/v1/gauges/load", `{"value": 45}`)
	assert.Equal(t, 503, a.Get("/").Status)
	redis.Start()
	waitForStatus(t, b, 503)

	redis.Signal(syscall.SIGSTOP)
	b.MustCallAPI("PUT", "/api/v1/gauges/load", `{"value": 0}`)
	assert.Equal(t, 200, b.Get("/").Status)
	redis.Signal(syscall.SIGCONT)
	waitForStatus(t, a, 200)

	// Events are replicated separately from overrides, and only b will have this one.
	testkit.WaitUntil(t, "b has the override's event", func() bool { return len(b.GetEvents("admin.changed")) == 1 })
	a.Kill()
	redis.Kill()
	redis.Start()
	a.Start()
	testkit.WaitUntil(t, "the override and its event are restored", func() bool {
		return a.GetItem("gates", "busy").Get("high").Int() == 40 && len(a.GetEvents("admin.changed")) == 1
	})
	require.Len(t, b.GetEvents("admin.changed"), 1)
}
