package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

func startGaugeExample(t *testing.T, name string, env ...string) *nodetest.Node {
	file, err := os.ReadFile(filepath.Join(nodetest.FindModuleRoot(t), "examples", name, "proxy.toml"))
	require.NoError(t, err)
	n := nodetest.New(t, string(file))
	n.Env = append(n.Env, env...)
	n.Start()
	return n
}

func TestBullMQExample_ShedsOnBacklog(t *testing.T) {
	t.Parallel()
	directory, address := t.TempDir(), testkit.ReserveAddress(t)
	for _, name := range []string{".npmrc", "package.json", "package-lock.json", "service.ts"} {
		content, err := os.ReadFile(filepath.Join(nodetest.FindModuleRoot(t), "examples", "bullmq", name))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(directory, name), content, 0o600))
	}
	env := []string{"REDIS_URL=" + redistest.Start(t).URL(), "SERVICE_URL=http://" + address}
	newNPMCommand := func(args ...string) *exec.Cmd {
		cmd := exec.Command(testkit.RequireProgram(t, "npm"), args...)
		cmd.Dir, cmd.Env = directory, append(os.Environ(), env...)
		return cmd
	}
	out, err := newNPMCommand("ci", "--prefer-offline").CombinedOutput()
	require.NoError(t, err, "%s", out)

	n := startGaugeExample(t, "bullmq", env...)
	testkit.WaitUntil(t, "the gauge reports the missing queue", func() bool { return n.GetItem("gauges", "mail").Get(`error`).Exists() })
	assert.True(t, n.GetItem("gauges", "mail").Get("stale").Bool(), "a queue that does not exist is not an empty one")
	testkit.StartProcess(t, newNPMCommand("start")).WaitUntilReady("the service listens", func() bool { return testkit.IsListening(address) })
	waitForGaugeValue(t, n, "mail", 0)

	require.Equal(t, http.StatusAccepted, n.Do("POST", "http://"+address+"/pause", "").Status)
	for range 10 {
		require.Equal(t, http.StatusAccepted, n.Do("POST", n.URL+"/mail", "").Status)
		require.Equal(t, http.StatusAccepted, n.Do("POST", n.URL+"/mail/urgent", "").Status)
	}
	waitForGaugeValue(t, n, "mail", 20)
	assert.Equal(t, http.StatusServiceUnavailable, n.Do("POST", n.URL+"/mail", "").Status)

	n.Do("POST", "http://"+address+"/resume", "")
	waitForEventCount(t, n, "gate.opened", 1)
	assert.Equal(t, http.StatusAccepted, n.Do("POST", n.URL+"/mail", "").Status)
}

func TestSpringBootExample_ShedsOnBusyThreads(t *testing.T) {
	t.Parallel()
	var busy atomic.Int64
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		value := map[string]int64{
			"tomcat.threads.busy": busy.Load(), "tomcat.threads.config.max": 200, "hikaricp.connections.max": 10,
		}[path.Base(r.URL.Path)]
		_, _ = fmt.Fprintf(w, `{"measurements":[{"statistic":"VALUE","value":%d.0}],"availableTags":[]}`, value)
	}))
	defer service.Close()
	n := startGaugeExample(t, "spring-boot", "SERVICE_URL="+service.URL, "ACTUATOR_URL="+service.URL+"/actuator")
	waitForGaugeValue(t, n, "pool.database.max", 10)
	assert.Equal(t, http.StatusOK, n.Get("/").Status)
	for _, target := range []string{"/actuator", "/actuator/env", "//actuator/env", "/x/../actuator", "/actuator;a/env"} {
		assert.Contains(t, []int{http.StatusNotFound, http.StatusBadRequest}, n.Get(target).Status, target)
	}

	busy.Store(180)
	waitForEventCount(t, n, "gate.closed", 1)
	assert.Equal(t, http.StatusServiceUnavailable, n.Get("/").Status)
}

func TestShortOfMemoryExample_ShedsOnlyUploads(t *testing.T) {
	t.Parallel()
	n := startGaugeExample(t, "short-of-memory", "SERVICE_URL="+startStatsService(t, "a file").URL, "DISK_HIGH=0", "DISK_LOW=-1")
	testkit.WaitUntil(t, "the host gauges have values", func() bool {
		return n.GetItem("gauges", "memory").Get("value").Float() > 0 && n.GetItem("gates", "disk").Get("closed").Bool()
	})
	assert.Equal(t, http.StatusServiceUnavailable, n.Do("POST", n.URL+"/upload", "").Status)
	assert.Equal(t, "a file", n.Get("/file").Body)
}
