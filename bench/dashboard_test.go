package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidegate/tidegate/internal/testkit/browsertest"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
)

// BenchmarkDashboard opens pages on a node with 1,000 instances and 500 gauges.
// It reports the time from navigation until a page is rendered with its data, and
// the node's total CPU usage while the page stays open.
func BenchmarkDashboard(b *testing.B) {
	var config strings.Builder
	for i := range 500 {
		fmt.Fprintf(&config, "gauge.g%d = { source = 'push', stale_after = '1h' }\n", i)
	}
	for i := range 10 {
		fmt.Fprintf(&config, "gate.w%d = { type = 'watermark', gauge = 'g%[1]d', high = 50, low = 25 }\n", i)
	}
	n := nodetest.Start(b, config.String()+"[[route]]\nrespond = 200\n")
	for i := range 500 {
		n.MustCallAPI("PUT", fmt.Sprint("/api/v1/gauges/g", i), `{"value": 1}`)
	}
	for i := range 1000 {
		n.MustCallAPI("POST", "/api/v1/heartbeats", fmt.Sprintf(
			`{"application": "app%d", "instance": "i%d", "host": "127.0.0.1", "port": 1, "every": "5m", "figures": {"today": 5}}`, i%50, i))
	}
	browser := browsertest.Start(b)
	browser.Open(n.Admin + "/#token=" + nodetest.Token)
	for _, page := range []struct{ name, selector string }{{"overview", "td"}, {"gates", ".card:last-child td"}, {"cluster", ".group .tile"}} {
		b.Run(page.name, func(b *testing.B) {
			browser.Open("about:blank")
			browser.Open(n.Admin + "/#/" + page.name)
			b.ReportMetric(browsertest.Eval[float64](browser, fmt.Sprintf(`new Promise(done => {
				const poll = () => requestAnimationFrame(document.querySelector(%q) ? () => done(performance.now()) : poll); poll() })`, page.selector)), "drawn-ms")
			const duration = 6 * time.Second
			before := getCPUTime(b, n.PID())
			time.Sleep(duration)
			b.ReportMetric(100*float64(getCPUTime(b, n.PID())-before)/float64(duration), "%core")
		})
	}
}
