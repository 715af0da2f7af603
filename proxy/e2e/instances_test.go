package e2e

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
	"github.com/tidegate/tidegate/sdk/heartbeat"
)

func getInstance(n *nodetest.Node, name string) gjson.Result {
	return n.MustCallAPI("GET", "/api/v1/instances", "").JSON(`#(instance=="` + name + `")`)
}

// waitForInstanceStatus waits until the instance has status, or until it is removed if status is empty.
func waitForInstanceStatus(t *testing.T, n *nodetest.Node, name, status string) {
	t.Helper()
	testkit.WaitUntil(t, name+" is "+status, func() bool { return getInstance(n, name).Get("status").Str == status })
}

func TestRegistry_ListsPeersAndKeepsOfflineNodeCounts(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	a := nodetest.Start(t, clusterGateConfig+formatClusterSection(redis.URL(), "a"))
	b := nodetest.Start(t, clusterGateConfig+formatClusterSection(redis.URL(), "b"))
	b.Get("/")
	b.Get("/")
	b.MustCallAPI("PUT", "/api/v1/gauges/load", `{"value": 7}`)
	testkit.WaitUntil(t, "b's counts and gauges arrive", func() bool {
		seen := getInstance(a, "b")
		return seen.Get("node.requests.today").Int() == 2 && seen.Get("node.traffic.admitted").Int() == 2 && seen.Get("figures.load").Int() == 7
	})
	assert.True(t, a.MustCallAPI("GET", "/api/v1/cluster", "").JSON("uniform").Bool())
	b.Reload(clusterGateConfig + formatClusterSection(redis.URL(), "b") + "[gauge.more]\nsource = 'push'\n")
	testkit.WaitUntil(t, "the difference is flagged", func() bool { return getInstance(a, "b").Get("node.differs.0").Str == "config" })

	b.Kill()
	waitForInstanceStatus(t, a, "b", "OFFLINE")
	assert.JSONEq(t, `{"total": 2, "today": 2, "last_hour": 2}`, a.MustCallAPI("GET", "/api/v1/cluster", "").JSON("requests").Raw)
	b.Start()
	waitForInstanceStatus(t, a, "b", "UP")
	b.Signal(os.Interrupt)
	waitForInstanceStatus(t, a, "b", "")
}

func TestHeartbeats_UpdateUpstreamsAndGaugesAcrossOutages(t *testing.T) {
	t.Parallel()
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "found") }))
	t.Cleanup(service.Close)
	redis := redistest.Start(t)
	n := nodetest.Start(t, formatClusterSection(redis.URL(), "a")+`
[upstream.shop]
discover = "shop"
[gauge.backlog]
source = "instances"
application = "shop"
figure = "backlog"
[[route]]
path = "/"
upstream = "shop"
`)
	ctx, stopHeartbeats := context.WithCancel(t.Context())
	heartbeatErrors := make(chan error, 2)
	runHeartbeat := func(send heartbeat.Sender, instance heartbeat.Instance) {
		instance.Application, instance.Every = "shop", 200*time.Millisecond
		instance.Figures = func() map[string]float64 { return map[string]float64{"backlog": 21} }
		heartbeatErrors <- heartbeat.Run(ctx, send, instance)
	}
	go runHeartbeat(heartbeat.ToRedis(redis.NewClient(), "test"), heartbeat.Instance{Name: "web", Host: "localhost", Port: service.Listener.Addr().(*net.TCPAddr).Port})
	go runHeartbeat(heartbeat.ToNode(strings.TrimPrefix(n.Admin, "http://"), nodetest.ServiceToken), heartbeat.Instance{Name: "worker"})
	testkit.WaitUntil(t, "both instances are summed", func() bool {
		return n.GetItem("gauges", "backlog").Get("value").Int() == 42 && n.Get("/").Body == "found"
	})
	require.ErrorIs(t, heartbeat.Run(ctx, heartbeat.ToNode(n.Admin, "wrong"), heartbeat.Instance{Application: "shop"}), heartbeat.ErrRefused)

	redis.Signal(syscall.SIGSTOP)
	waitForInstanceStatus(t, n, "web", "UNKNOWN")
	redis.Kill()
	redis.Start()
	testkit.WaitUntil(t, "the instance is UP again", func() bool {
		require.Equal(t, "found", n.Get("/").Body)
		return getInstance(n, "web").Get("status").Str == "UP"
	})

	stopHeartbeats()
	require.NoError(t, <-heartbeatErrors)
	require.NoError(t, <-heartbeatErrors)
	waitForInstanceStatus(t, n, "web", "")
	waitForInstanceStatus(t, n, "worker", "")
}

func TestRegistry_AcceptsSpringBootAdminClients(t *testing.T) {
	t.Parallel()
	var status atomic.Value
	status.Store("up")
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "ops" || password != "hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "application/vnd.spring-boot.actuator.v3+json")
		fmt.Fprintf(w, `{"status": %q, "build": {"version": "1.2"}}`, status.Load())
	}))
	t.Cleanup(service.Close)
	n, name := nodetest.Start(t, "[registry]\nhealth_every = '100ms'\nevict_after = '200ms'\n"), service.Listener.Addr().String()
	body := fmt.Sprintf(`{"name": "shop", "healthUrl": "%s/health", "managementUrl": %[1]q, "metadata": {"user.name": "ops", "user.password": "hunter2"}}`, service.URL)
	basic := "Basic " + base64.StdEncoding.EncodeToString([]byte("any:"+nodetest.ServiceToken))

	assert.Equal(t, 401, n.Do("POST", n.Admin+"/instances", body).Status)
	first := n.Do("POST", n.Admin+"//instances", body, "Authorization", basic, "Connection", "Upgrade", "Upgrade", "h2c")
	require.Equal(t, 201, first.Status)
	id := first.JSON("id").Str
	assert.Equal(t, "/instances/"+id, first.Header.Get("Location"))
	testkit.WaitUntil(t, "the version is known", func() bool { return getInstance(n, name).Get("version").Str == "1.2" })

	assert.Equal(t, id, n.MustCallAPI("POST", "/api/applications", body).JSON("id").Str)
	assert.Equal(t, "UP", getInstance(n, name).Get("status").Str)
	assert.NotContains(t, n.MustCallAPI("GET", "/api/v1/instances/"+id, "").Body, "hunter2")
	status.Store("OUT_OF_SERVICE")
	waitForInstanceStatus(t, n, name, "OUT_OF_SERVICE")
	assert.Equal(t, 204, n.CallAPI("DELETE", "/instances/"+id, "").Status)
	assert.Equal(t, 404, n.CallAPI("DELETE", "/api/applications/"+id, "").Status)

	service.Close()
	n.MustCallAPI("POST", "/instances", body)
	waitForInstanceStatus(t, n, name, "")
	assert.Contains(t, n.MustCallAPI("GET", "/api/v1/events", "").Body, "is OFFLINE")
}
