package bench

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
)

// A wrkLoad is a closed-loop run of wrk.
type wrkLoad struct {
	URL         string
	Connections int
	Duration    time.Duration // Whole seconds.
	Script      string        // Lua that shapes the request.
	Core        string        // The core to run on; empty for any.
}

// A wrkResult is the summary of a wrk run.
type wrkResult struct {
	Requests     int
	Refused      int // Responses with status 400 or higher.
	SocketErrors int
	P50, P99     time.Duration
	Max          time.Duration
}

const wrkReport = `
function done(summary, latency)
  local e = summary.errors
  io.write(string.format("RESULT %d %d %d %d %d %d\n", summary.requests, e.status,
    e.connect + e.read + e.write + e.timeout, latency:percentile(50), latency:percentile(99), latency.max))
end`

// start starts wrk and returns a function that waits for its result.
func (l wrkLoad) start(t testing.TB) (wait func() wrkResult) {
	t.Helper()
	p := testkit.StartProcess(t, newPinnedCommand(l.Core, testkit.RequireProgram(t, "wrk"), "-t1", "-c", strconv.Itoa(l.Connections),
		"-d", fmt.Sprintf("%.0fs", l.Duration.Seconds()), "--timeout", "10s", "-s", writeFile(t, "load.lua", l.Script+wrkReport), l.URL))
	return func() (r wrkResult) {
		t.Helper()
		require.Zero(t, p.Wait())
		_, report, _ := strings.Cut(p.Output(), "RESULT")
		_, err := fmt.Sscan(report, &r.Requests, &r.Refused, &r.SocketErrors, &r.P50, &r.P99, &r.Max)
		require.NoError(t, err)
		r.P50, r.P99, r.Max = r.P50*time.Microsecond, r.P99*time.Microsecond, r.Max*time.Microsecond
		return r
	}
}

func (l wrkLoad) run(t testing.TB) wrkResult {
	t.Helper()
	return l.start(t)()
}

// newPinnedCommand prepares a command that runs on one core, or anywhere if core is empty.
func newPinnedCommand(core, program string, args ...string) *exec.Cmd {
	if core == "" {
		return exec.Command(program, args...)
	}
	return exec.Command("taskset", append([]string{"-c", core, program}, args...)...)
}
