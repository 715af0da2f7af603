package bench

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/scenario"
)

// A program is a real server with an application from testdata.
//
// Each application reads the request's body, and then sleeps for the seconds in
// X-Work. A request for /items/ holds one of WORKERS workers meanwhile. The sleep
// is longer by a factor of SLOWDOWN_PER_MS for each millisecond that remains until
// the Unix time WARM_AT_MS.
type program struct {
	name  string
	shape scenario.Shape
	// build prepares the application once for all trials.
	build func(testing.TB, scenario.Shape) commandFunc
}

// A commandFunc returns the command of a server that listens on the address,
// whose port is also in PORT.
type commandFunc func(address string) *exec.Cmd

var programs = []program{
	{"gunicorn", newShape(4, 0.050, 0.3), buildGunicorn},
	{"node", newShape(15, 0.100, 0.3), buildNode},
	{"tomcat", newShape(20, 0.100, 0.3), buildTomcat},
}

func buildGunicorn(t testing.TB, shape scenario.Shape) commandFunc {
	gunicorn, directory := testkit.RequireProgram(t, "gunicorn"), buildPeer(t, "gunicorn")
	return func(address string) *exec.Cmd {
		return exec.Command(gunicorn, "--chdir", directory, "--workers", strconv.Itoa(shape.Workers), "--bind", address, "service")
	}
}

func buildNode(t testing.TB, _ scenario.Shape) commandFunc {
	node, databaseURL := testkit.RequireProgram(t, "node"), startPostgres(t)
	directory := buildPeer(t, "nodepg",
		"test -d node_modules || npm ci --no-audit --no-fund --no-update-notifier --ignore-scripts", "node_modules/.bin/tsc")
	return func(string) *exec.Cmd {
		cmd := exec.Command(node, filepath.Join(directory, "service.ts"))
		cmd.Env = append(os.Environ(), "DATABASE_URL="+databaseURL)
		return cmd
	}
}

func buildTomcat(t testing.TB, _ scenario.Shape) commandFunc {
	const classPath = "/usr/share/java/tomcat10-embed-core.jar:/usr/share/java/jakarta-annotation-api.jar:."
	java, directory := testkit.RequireProgram(t, "java"), buildPeer(t, "tomcat", "javac -cp "+classPath+" Service.java")
	return func(string) *exec.Cmd {
		// The optimizing compiler would take CPU from the programs beside this one.
		cmd := exec.Command(java, "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Dcatalina.base="+t.TempDir(), "-cp", classPath, "Service")
		cmd.Dir = directory
		return cmd
	}
}

// A cold program is coldSlowdown times slower, and recovers linearly in coldDuration.
const (
	coldSlowdown = 8.0
	coldDuration = 15 * time.Second
)

// startProgram starts a warm server. If the scenario changes the service, as a
// deploy does, the server is killed at the first change and replaced by a cold one.
func startProgram(t testing.TB, p *playback, newCommand commandFunc) []string {
	address := testkit.ReserveAddress(t)
	_, port, _ := net.SplitHostPort(address)
	start := func(warmAt time.Time) peer {
		cmd := newCommand(address)
		cmd.Env = append(cmd.Environ(), "PORT="+port, fmt.Sprint("WORKERS=", p.scenario.Shape.Workers),
			fmt.Sprint("WARM_AT_MS=", warmAt.UnixMilli()), fmt.Sprint("SLOWDOWN_PER_MS=", (coldSlowdown-1)/float64(coldDuration.Milliseconds())))
		return startPeer(t, address, cmd)
	}
	server := start(time.Now())
	send, probe := connectHTTP(t, []string{address}), scenario.Request{Flow: &scenario.Flow{Path: "/items"}}
	server.WaitUntilReady("the server responds", func() bool {
		return send(attempt{Request: probe, deadline: time.Now().Add(time.Second)}) == scenario.Completed
	})
	if len(p.scenario.Changes) > 0 {
		p.schedule(p.scenario.Changes[0].At, func() {
			server.Kill()
			start(time.Now().Add(coldDuration))
		})
	}
	return []string{address}
}

// startPostgres returns the URL of a new database. PostgreSQL refuses to run as
// root, so root runs it as nobody.
func startPostgres(t testing.TB) string {
	directory, err := os.MkdirTemp("", "postgres") // Only its owner can enter the parent of t.TempDir.
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(directory)) })
	var prefix []string
	if os.Geteuid() == 0 {
		nobody, err := user.Lookup("nobody")
		require.NoError(t, err)
		uid, err := strconv.Atoi(nobody.Uid)
		require.NoError(t, err)
		require.NoError(t, os.Chown(directory, uid, -1))
		prefix = []string{testkit.RequireProgram(t, "setpriv"), "--reuid", nobody.Uid, "--regid", nobody.Gid, "--clear-groups", "--pdeathsig", "keep"}
	}
	newCommand := func(name string, args ...string) *exec.Cmd {
		args = slices.Concat(prefix, []string{testkit.RequireProgram(t, name), "-D", directory}, args)
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir = directory
		return cmd
	}
	output, err := newCommand("initdb", "--username=bench", "--auth=trust", "--no-sync", "--no-locale").CombinedOutput()
	require.NoError(t, err, "initdb: %s", output)

	address := testkit.ReserveAddress(t)
	host, port, _ := net.SplitHostPort(address)
	server := testkit.StartProcess(t, newCommand("postgres", "-h", host, "-p", port, "-k", ""))
	t.Cleanup(func() { // SIGKILL would leak its shared memory.
		server.Signal(syscall.SIGINT)
		server.Wait()
	})
	server.WaitUntilReady("PostgreSQL is ready", func() bool { return strings.Contains(server.Output(), "ready to accept connections") })
	return "postgres://bench@" + address + "/postgres"
}
