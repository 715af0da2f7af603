package bench

import (
	"flag"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
)

var (
	roundCount   = flag.Int("rounds", 9, "how many turns each proxy gets in BenchmarkSpeed")
	turnDuration = flag.Duration("turn", time.Second, "how long a turn lasts, in whole seconds")
)

// The proxy has one core to itself; the load generator and the origin share the other.
const loadCore, proxyCore = "0", "1"

// A driver sends load to the proxy at url for duration, and returns the number of
// completed requests or messages. It fails the benchmark on any unexpected response.
type driver func(t testing.TB, url string, duration time.Duration) int

// A workload is one row of the table of CPU per request.
type workload struct {
	name  string
	setup proxySetup
	// startOrigin starts the service and returns its address. The default is startNginxOrigin.
	startOrigin func(testing.TB, proxySetup) string
	drive       driver
	// baselines are the peers whose lowest cost is the divisor of "ratio". The default
	// is both builds of nginx, and HAProxy.
	baselines []contender
	// extras are peers that get a ratio of their own.
	extras []contender
}

// BenchmarkSpeed reports each proxy's CPU time per request, and Tidegate's as a
// ratio to the fastest baseline's. Proxies take turns.
func BenchmarkSpeed(b *testing.B) {
	pinToLoadCore(b)
	for _, w := range listWorkloads(b) {
		b.Run(w.name, w.measure)
	}
}

func (w workload) measure(b *testing.B) {
	if w.startOrigin == nil {
		w.startOrigin = startNginxOrigin
	}
	if w.baselines == nil {
		w.baselines = []contender{debianNginx, condaNginx, haproxy}
	}
	w.setup.origin = w.startOrigin(b, w.setup)
	contenders := slices.Concat([]contender{tidegate}, w.baselines, w.extras)
	proxies := make([]peer, len(contenders))
	for i, c := range contenders {
		proxies[i] = w.setup.startContender(b, c)
		w.drive(b, proxies[i].URL, time.Second)
	}
	micros := map[string][]float64{} // Each turn's CPU time per request, by contender.
	for range *roundCount {
		for i, p := range proxies {
			before := getCPUTime(b, p.PID())
			requestCount := w.drive(b, p.URL, *turnDuration)
			used := getCPUTime(b, p.PID()) - before
			micros[contenders[i].name] = append(micros[contenders[i].name], float64(used.Microseconds())/float64(requestCount))
		}
	}
	for name, turns := range micros {
		b.ReportMetric(getPercentile(turns, 50), name+"-µs")
	}
	var ratio float64
	for _, c := range w.baselines {
		ratio = max(ratio, getMedianRatio(micros[tidegate.name], micros[c.name]))
	}
	b.ReportMetric(ratio, "ratio")
	for _, c := range w.extras {
		b.ReportMetric(getMedianRatio(micros[tidegate.name], micros[c.name]), c.name+"-ratio")
	}
	b.ReportMetric(getResidentMiB(b, proxies[0].PID()), "MiB")
	b.ReportMetric(0, "ns/op")
}

// getMedianRatio divides turns of the same round, because the machine's speed drifts.
func getMedianRatio(dividends, divisors []float64) float64 {
	ratios := make([]float64, len(dividends))
	for round := range ratios {
		ratios[round] = dividends[round] / divisors[round]
	}
	return getPercentile(ratios, 50)
}

func pinProcess(t testing.TB, pid int, cores string) {
	out, err := exec.Command(testkit.RequireProgram(t, "taskset"), "-apc", cores, strconv.Itoa(pid)).CombinedOutput()
	require.NoError(t, err, "%s", out)
}

// pinToLoadCore confines this process, and so its children, until the
// benchmark ends. A Go proxy therefore starts up for one core.
func pinToLoadCore(t testing.TB) {
	out, err := exec.Command(testkit.RequireProgram(t, "taskset"), "-pc", strconv.Itoa(os.Getpid())).Output()
	require.NoError(t, err)
	_, cores, _ := strings.Cut(string(out), ": ")
	pinProcess(t, os.Getpid(), loadCore)
	t.Cleanup(func() { pinProcess(t, os.Getpid(), strings.TrimSpace(cores)) })
}
