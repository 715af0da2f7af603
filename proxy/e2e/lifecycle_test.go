package e2e

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
)

func TestReload_KeepsCountersAndGateState(t *testing.T) {
	t.Parallel()
	config := newGatedShopConfig(t)
	n := nodetest.Start(t, config)
	pushLoad(n, 60)
	pushLoad(n, 30)
	assert.Equal(t, 503, n.Get("/").Status)

	n.Configure(strings.Replace(config, "low = 25", "low = 20", 1))
	n.Signal(syscall.SIGHUP)
	testkit.WaitUntil(t, "the node has reloaded", func() bool { return len(n.GetEvents("config.reloaded")) == 1 })
	assert.Equal(t, 503, n.Get("/").Status)

	n.Configure(strings.Replace(config, "low = 25", "low = 30", 1))
	out, err := n.Run("reload")
	require.NoError(t, err, out)
	assert.Equal(t, 200, n.Get("/").Status)
	assert.EqualValues(t, 3, n.GetItem("routes", "shop").Get("requests").Int())
}

func TestReload_KeepsOldConfigurationOnError(t *testing.T) {
	t.Parallel()
	config := newGatedShopConfig(t)
	n := nodetest.Start(t, config)
	occupied := httptest.NewServer(nil)
	defer occupied.Close()
	closed, spare := strings.Replace(config, "low = 25", "low = 25\nmode = 'closed'", 1), testkit.ReserveAddress(t)

	for text, expected := range map[string]string{
		strings.Replace(closed, "high", "hihg", 1): `proxy.toml:9: gate.busy: unknown key "hihg" (did you mean "high"?)`,
		closed + "[[listener]]\naddress = '" + spare + "'\n[[listener]]\naddress = '" + occupied.Listener.Addr().String() + "'": "address already in use",
	} {
		n.Configure(text)
		out, err := n.Run("reload")
		require.Error(t, err)
		assert.Contains(t, out, expected)
		assert.Equal(t, 200, n.Get("/").Status)
	}
	assert.False(t, testkit.IsListening(spare))
	assert.Len(t, n.GetEvents("config.rejected"), 2)
}

func TestShutdown_FailsReadinessButServesDuringDrainDelay(t *testing.T) {
	t.Parallel()
	n := nodetest.Start(t, newGatedShopConfig(t)+"[shutdown]\ndrain_delay = '1h'")
	_, err := n.Run("healthcheck")
	require.NoError(t, err)

	n.Signal(syscall.SIGTERM)
	testkit.WaitUntil(t, "readiness fails", func() bool { return n.CallAPI("GET", "/readyz", "").Status == 503 })
	_, err = n.Run("healthcheck")
	require.Error(t, err)
	assert.Equal(t, 200, n.Get("/").Status)

	n.Signal(syscall.SIGINT)
	assert.Zero(t, n.Wait())
}

func TestRunTo_NeedsNoConfigFile(t *testing.T) {
	t.Parallel()
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }))
	defer service.Close()
	n := nodetest.New(t, "")
	p := testkit.StartProcess(t, nodetest.NewCommand(t, "run", "--to", service.Listener.Addr().String(),
		"--listen", n.Address, "--admin", strings.TrimPrefix(n.Admin, "http://")))
	p.WaitUntilReady("the node is ready", func() bool { return nodetest.NewCommand(t, "healthcheck", "--admin", n.Admin).Run() == nil })
	assert.Equal(t, http.StatusTeapot, n.Get("/").Status)

	out, err := nodetest.NewCommand(t, "status", "--json", "--admin", n.Admin).Output()
	require.NoError(t, err)
	assert.EqualValues(t, 1, gjson.GetBytes(out, "routes.0.admitted").Int())
}

func TestAccessLog_RecordsCauseAndReopensAfterRotation(t *testing.T) {
	t.Parallel()
	config := "log.access = 'access.log'\n" + newGatedShopConfig(t)
	n := nodetest.Start(t, config)
	file := filepath.Join(n.Dir, "access.log")
	requestAndReadLog := func(path string) (text string) {
		n.Get(path+"?key=hunter2", "Authorization", "Bearer hunter2", "Cookie", "id=hunter2")
		testkit.WaitUntil(t, "the request is logged", func() bool {
			content, _ := os.ReadFile(file)
			text = string(content)
			return strings.HasSuffix(text, "}\n")
		})
		assert.NotContains(t, text, "hunter2")
		return text
	}
	assert.JSONEq(t, `["/first", "shop", "admit", 200]`, gjson.Get(requestAndReadLog("/first"), "[path,route,verdict,status]").Raw)

	require.NoError(t, os.Rename(file, file+".1"))
	n.Reload(config)
	pushLoad(n, 60)
	assert.JSONEq(t, `["shed", 503, "busy", "load", 60, 50]`, gjson.Get(requestAndReadLog("/second"), "[verdict,status,gate,gauge,value,threshold]").Raw)
}

func TestAccessLog_SurvivesBrokenPipe(t *testing.T) {
	t.Parallel()
	n := nodetest.New(t, "log.access = 'stdout'\n[[route]]\nrespond = 200")
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer writer.Close()
	require.NoError(t, reader.Close())
	cmd := nodetest.NewCommand(t, "run", "-c", n.File)
	cmd.Env, cmd.Stdout = append(cmd.Env, n.Env...), writer
	p := testkit.StartProcess(t, cmd)
	p.WaitUntilReady("the node listens", func() bool { return testkit.IsListening(n.Address) })
	n.Get("/")
	p.WaitUntilReady("the line is counted as dropped", func() bool {
		return strings.Contains(n.CallAPI("GET", "/metrics", "").Body, "tidegate_access_log_dropped_total 1")
	})
}
