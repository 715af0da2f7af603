package e2e

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

// startFromShell runs the node after the shell command setup, with stdout as its standard
// output unless that is nil.
func startFromShell(t *testing.T, n *nodetest.Node, setup string, stdout io.Writer) {
	node := nodetest.NewCommand(t, "run", "-c", n.File)
	cmd := exec.Command("sh", append([]string{"-c", setup + `; exec "$@"`, "sh"}, node.Args...)...)
	cmd.Env, cmd.Stdout = slices.Concat(node.Env, n.Env), stdout
	n.Process = testkit.StartProcess(t, cmd)
	n.WaitUntilReady("the node listens", func() bool { return testkit.IsListening(n.Address) })
}

// getBlockedRoutesConfig returns a route /blocked, whose service never responds and has
// one permit, beside a healthy route.
func getBlockedRoutesConfig(t *testing.T) string {
	service := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/blocked" {
			<-r.Context().Done()
		}
	}))
	t.Cleanup(service.Close)
	return `
upstream.blocked = { servers = ["` + service.URL + `"], limit = 1, max_wait = "5m" }
upstream.healthy = { servers = ["` + service.URL + `"], health = { every = "50ms", timeout = "1m" } }
route = [{ name = "blocked", path = "/blocked", upstream = "blocked" }, { name = "healthy", upstream = "healthy" }]
[[listener]]
address = "${LISTEN}"
health_path = "/ready"
`
}

func openClients(t *testing.T, address string, clientCount int, request string) (clients []net.Conn) {
	for range clientCount {
		client, err := net.Dial("tcp", address)
		require.NoError(t, err)
		t.Cleanup(func() { _ = client.Close() })
		_, err = io.WriteString(client, request)
		require.NoError(t, err)
		clients = append(clients, client)
	}
	return clients
}

const blockedRequest = "GET /blocked HTTP/1.1\r\nHost: a\r\n\r\n"

func TestDescriptors_ExcessClientsLeaveProbesUpstreamsAndReloadsWorking(t *testing.T) {
	t.Parallel()
	for name, request := range map[string]string{"idle": "", "incomplete header": "GET / HTTP/1.1\r\n", "waiting": blockedRequest} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := getBlockedRoutesConfig(t)
			n := nodetest.New(t, config)
			startFromShell(t, n, "ulimit -n 1024", nil)
			openClients(t, n.Address, 1100, request)

			n.Reload(config)
			assert.Equal(t, http.StatusOK, n.Get("/ready").Status)
			assert.Equal(t, http.StatusOK, n.Get("/").Status)
			assert.Empty(t, n.GetEvents("server.down"))
			assert.NotContains(t, n.Output(), "too many open files")
		})
	}
}

func TestShutdown_CompletesWithBlockedStderr(t *testing.T) {
	t.Parallel()
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer reader.Close()
	defer writer.Close()
	require.NoError(t, writer.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
	for err == nil {
		_, err = writer.Write(make([]byte, 512))
	}
	n := nodetest.New(t, "log.access = 'stderr'\nshutdown = { drain_delay = '0s', drain_timeout = '100ms' }\n[[route]]\nrespond = 200")
	startFromShell(t, n, "exec 2>&1", writer)
	assert.Equal(t, http.StatusOK, n.Get("/").Status)
	n.Signal(syscall.SIGTERM)
	assert.Zero(t, n.Wait())
}

func TestShutdown_DoesNotWaitForFrozenRedis(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n := nodetest.Start(t, `
cluster = { redis = "`+redis.URL()+`", name = "frozen" }
shutdown = { drain_delay = "0s", drain_timeout = "100ms" }
upstream.worker = { servers = ["`+testkit.ReserveAddress(t)+`"] }
queue.jobs = { upstream = "worker", durability = "best-effort" }`)
	redis.Signal(syscall.SIGSTOP)
	n.Signal(syscall.SIGTERM)
	assert.Zero(t, n.Wait())
	assert.Contains(t, n.Output(), "exiting at the shutdown deadline")
}
