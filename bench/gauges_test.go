package bench

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
)

func startGaugeServer(b *testing.B, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	b.Cleanup(server.Close)
	return server.URL
}

// BenchmarkGaugeReaction measures the time from a change of a polled value until the gate's verdict changes.
func BenchmarkGaugeReaction(b *testing.B) {
	const period = 100 * time.Millisecond
	var backlog atomic.Int64
	url := startGaugeServer(b, func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, backlog.Load()) })
	n := nodetest.Start(b, fmt.Sprintf(`
		gauge.backlog = { source = "json", url = %q, path = "@this", every = "%v" }
		gate.busy = { type = "watermark", gauge = "backlog", high = 1, low = 0 }
		route = [{ respond = 200, gates = ["busy"] }]`, url, period))
	var delays []time.Duration
	for i := range int64(40) {
		if i%4 > 1 { // The other changes come just after a poll, which is the worst case.
			time.Sleep(rand.N(period))
		}
		backlog.Store(1 - i%2)
		changed := time.Now()
		for (n.Get("/").Status == http.StatusOK) == (i%2 == 0) {
			require.Less(b, time.Since(changed), testkit.DefaultTimeout)
			time.Sleep(200 * time.Microsecond)
		}
		delays = append(delays, time.Since(changed))
	}
	b.ReportMetric((getPercentile(delays, 100)-period).Seconds()*1000, "worst-ms-past-period")
}

// BenchmarkThousandGauges polls 1,000 gauges once per second, from 1, 100 and 1,000 URLs.
func BenchmarkThousandGauges(b *testing.B) {
	const gauges, duration = 1000, 6 * time.Second
	for _, urls := range []int{1, 100, 1000} {
		b.Run(fmt.Sprint("urls=", urls), func(b *testing.B) {
			var members []string
			for i := range gauges / urls {
				members = append(members, fmt.Sprintf(`"figure%d": %d`, i, i))
			}
			var fetches atomic.Int64
			body := "{" + strings.Join(members, ", ") + "}"
			url := startGaugeServer(b, func(w http.ResponseWriter, _ *http.Request) {
				fetches.Add(1)
				_, _ = io.WriteString(w, body)
			})
			var config strings.Builder
			for i := range gauges {
				fmt.Fprintf(&config, "gauge.g%d = { source = 'json', url = '%s/%d', path = 'figure%d' }\n", i, url, i%urls, i/urls)
			}
			n := nodetest.Start(b, config.String())
			time.Sleep(1500 * time.Millisecond)
			cpuBefore, fetchesBefore := getCPUTime(b, n.PID()), fetches.Load()
			time.Sleep(duration)
			b.ReportMetric(100*(getCPUTime(b, n.PID())-cpuBefore).Seconds()/duration.Seconds(), "%core")
			b.ReportMetric(float64(fetches.Load()-fetchesBefore)/duration.Seconds(), "fetches/s")
			require.Empty(b, n.MustCallAPI("GET", "/api/v1/gauges", "").JSON("#(stale==true)#").Array())
		})
	}
}

// BenchmarkLargeScrape finds the last series of a 10 MB scrape in which all have
// the same name, so that the labels of every line are read.
func BenchmarkLargeScrape(b *testing.B) {
	var large bytes.Buffer
	for i := 0; large.Len() < 10e6; i++ {
		fmt.Fprintf(&large, "requests_total{method=\"GET\",status=\"200\",uri=\"/api/items/%d\"} %d.0\n", i, i)
	}
	var isLarge atomic.Bool
	var scrapes atomic.Int64
	var requestTimes sync.Map // The start time of each scrape, keyed by the value that it returned.
	url := startGaugeServer(b, func(w http.ResponseWriter, _ *http.Request) {
		value := 0
		if isLarge.Load() {
			value = int(scrapes.Add(1))
			requestTimes.Store(value, time.Now())
			_, _ = w.Write(large.Bytes())
		}
		_, _ = fmt.Fprintf(w, "requests_total{uri=\"/last\"} %d\n", value)
	})
	n := nodetest.Start(b, fmt.Sprintf(`gauge.g = { source = "prometheus", url = %q, metric = 'requests_total{uri="/last"}', every = "100ms" }`, url))
	time.Sleep(500 * time.Millisecond)
	before, cpuBefore := getResidentMiB(b, n.PID()), getCPUTime(b, n.PID())
	peak := before
	for isLarge.Store(true); scrapes.Load() <= 30; time.Sleep(10 * time.Millisecond) {
		peak = max(peak, getResidentMiB(b, n.PID()))
	}
	b.ReportMetric((getCPUTime(b, n.PID())-cpuBefore).Seconds()*1000/30, "cpu-ms/scrape")
	b.ReportMetric(peak-before, "MiB-more")
	var latencies []time.Duration
	for range 10 {
		time.Sleep(100 * time.Millisecond)
		g := n.GetItem("gauges", "g")
		requestTime, ok := requestTimes.Load(int(g.Get("value").Int()))
		require.True(b, ok, g.Raw)
		latencies = append(latencies, g.Get("sampled").Time().Sub(requestTime.(time.Time)))
	}
	b.ReportMetric(getPercentile(latencies, 100).Seconds()*1000, "worst-ms/scrape")
}
