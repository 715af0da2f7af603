package source

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

func TestPrometheus_CounterWithoutMatchingSeriesIsZero(t *testing.T) {
	url, _ := servePages(t, map[string]string{"/": `
# TYPE http_requests_total counter
http_requests_total{status="200"} 7
# TYPE hits counter
hits{status="200"} 7
untyped_total{status="200"} 7
untyped{status="200"} 7
# TYPE declared_total counter
# TYPE openmetrics counter
# TYPE latency histogram
# TYPE session_count gauge
session_count{state="idle"} 7
`})
	const zero, noSeries = `0 no series matches .*`, `no series has the labels of .*`
	assertGauges(t, `source = "prometheus", url = "`+url+`"`, map[string]string{
		`metric = 'http_requests_total{status=~"5.."}'`:                        zero,
		`metric = 'hits{status="500"}'`:                                        zero,
		`metric = 'untyped_total{status="500"}'`:                               zero,
		`metric = 'declared_total'`:                                            zero,
		`metric = 'openmetrics_total'`:                                         zero,
		`metric = 'latency_count'`:                                             zero,
		`metric = 'untyped{status="500"}'`:                                     noSeries,
		`metric = 'session_count{state="busy"}'`:                               noSeries,
		`metric = 'openmetrics'`:                                               `the scrape has no metric openmetrics`,
		`metric = 'latency_total'`:                                             `the scrape has no metric latency_total`,
		`metric = 'mistyped_total'`:                                            `the scrape has no metric mistyped_total`,
		`metric = 'untyped{status="500"}', transform = "rate", every = "10ms"`: zero,
	})
}

func TestActuator_CounterWithoutMatchingSeriesIsZero(t *testing.T) {
	const tags = `"availableTags": [{"tag": "status", "values": ["200"]}]`
	url, _ := servePages(t, map[string]string{
		"/metrics":          `{"names": ["requests", "sessions"]}`,
		"/metrics/requests": `{"measurements": [{"statistic": "COUNT", "value": 3}], ` + tags + `}`,
		"/metrics/sessions": `{"measurements": [{"statistic": "VALUE", "value": 3}], ` + tags + `}`,
	})
	const notFound = `the Actuator has no such metric.*`
	assertGauges(t, `source = "actuator", url = "`+url+`"`, map[string]string{
		`metric = "requests", tags = { status = "500" }`:                     `0 no series of requests .*`,
		`metric = "requests", tags = { status = "500" }, statistic = "mean"`: notFound,
		`metric = "requests", tags = { state = "500" }`:                      notFound,
		`metric = "sessions", tags = { status = "500" }`:                     notFound,
	})
}

func TestPrometheus_FindsUTF8AndEscapedNames(t *testing.T) {
	registry := prometheus.NewRegistry()
	for _, name := range []string{"queue.länge", "backlog"} {
		metric := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name}, []string{"queue.name"})
		metric.WithLabelValues("mail").Set(7)
		registry.MustRegister(metric)
	}
	for _, enableOpenMetrics := range []bool{false, true} {
		server := httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{EnableOpenMetrics: enableOpenMetrics}))
		t.Cleanup(server.Close)
		assertGauges(t, `source = "prometheus", url = "`+server.URL+`"`, map[string]string{
			`metric = '{"queue.länge"}'`:                      `7`,
			`metric = '{"queue.länge", "queue.name"="mail"}'`: `7`,
			`metric = 'backlog{"queue.name"="mail"}'`:         `7`,
			`metric = 'queue_l_nge{queue_name="mail"}'`:       `7`,
		})
	}
}

func TestEndpoint_NegotiatesEachGaugesFormat(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := "backlog 2\n"
		if strings.HasPrefix(r.Header.Get("Accept"), "application/json") {
			body = `{"backlog": 1}`
		}
		_, _ = io.WriteString(w, body)
	}))
	defer server.Close()
	assertGauges(t, `url = "`+server.URL+`"`, map[string]string{
		`source = "json", path = "backlog"`: `1`, `source = "prometheus", metric = "backlog"`: `2`,
	})
}
