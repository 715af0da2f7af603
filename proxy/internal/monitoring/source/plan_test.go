package source

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
)

// probeGauges reads each gauge once, and returns its value with any note, or else its
// error. Each gauge's TOML table has the keys in common and one element of keys.
func probeGauges(t *testing.T, common string, keys ...string) (results []string) {
	t.Helper()
	var file strings.Builder
	for i, gaugeKeys := range keys {
		fmt.Fprintf(&file, "gauge.g%d = { timeout = '1m', %s, %s }\n", i, common, gaugeKeys)
	}
	cfg, err := config.Parse("proxy.toml", file.String())
	require.NoError(t, err)
	plan, gauges := Plan{Derivations: new(Derivations)}, make([]*gauge.Gauge, len(keys))
	for i := range keys {
		section := cfg.Gauges[fmt.Sprint("g", i)]
		gauges[i] = gauge.New("g")
		plan.Add(section, NewFeed(gauges[i], section.Transforms), NewRedisKeys(section.RedisSource))
	}
	for _, job := range plan.BuildJobs() {
		job.Probe(t.Context())
	}
	for _, g := range gauges {
		if r := g.Read(); r.Stale {
			results = append(results, r.Error)
		} else {
			results = append(results, strings.TrimSpace(fmt.Sprint(r.Value, " ", r.Note)))
		}
	}
	return results
}

// assertGauges probes the gauges that are the keys of cases, and matches each result against its regexp.
func assertGauges(t *testing.T, common string, cases map[string]string) {
	t.Helper()
	var keys []string
	for gaugeKeys := range cases {
		keys = append(keys, gaugeKeys)
	}
	for i, result := range probeGauges(t, common, keys...) {
		assert.Regexp(t, "^"+cases[keys[i]]+"$", result, keys[i])
	}
}

// servePages starts a server that responds with the entry of pages for the request URI, or with 404.
func servePages(t *testing.T, pages map[string]string) (url string, fetches *atomic.Int64) {
	fetches = new(atomic.Int64)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fetches.Add(1)
		page, ok := pages[r.RequestURI]
		if !ok {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, page)
	}))
	t.Cleanup(server.Close)
	return server.URL, fetches
}

func TestJSON_ParsesCommonValueFormats(t *testing.T) {
	url, fetches := servePages(t, map[string]string{"/": "\uFEFF" + `{"text": " 12", "big": 8.0e+10, "yes": true, "no": false, "a.b": -1,
		"null": null, "nan": "NaN", "bare": NaN, "word": "NaN or so", "object": {}, "none": [], "queues": [{"n": 1}, {"n": 2}]}`})
	assertGauges(t, `source = "json", url = "`+url+`"`, map[string]string{
		`path = "text"`: `12`, `path = "big"`: `8e\+10`, `path = "yes", every = "5s"`: `1`, `path = "no"`: `0`, `path = 'a\.b'`: `-1`,
		`path = "queues.#.n"`: `3`, `path = "queues.#"`: `2`,
		`path = "null"`: `path "null": found null`, `path = "gone"`: `path "gone": missing from the response`,
		`path = "nan"`: `.*"NaN".*`, `path = "bare"`: `.*"NaN".*`, `path = "word"`: `.*"NaN or so".*`,
		`path = "object"`: `.*an object.*`, `path = "none"`: `.*an empty list`,
	})
	assert.EqualValues(t, 1, fetches.Load())
}

func TestEndpoint_SharesFetchBetweenScrapeAndText(t *testing.T) {
	url, fetches := servePages(t, map[string]string{"/": "m{a=\"x\"} 1\nm{a=\"y\"} 2\nn NaN\nbad{a 1\n"})
	assertGauges(t, `url = "`+url+`"`, map[string]string{
		`source = "prometheus", metric = 'm'`:              `3`,
		`source = "prometheus", metric = 'm{a="z"}'`:       `no series has the labels of .*`,
		`source = "prometheus", metric = 'm{a="y"}'`:       `2`,
		`source = "prometheus", metric = 'm{a="x",b=""}'`:  `1`,
		`source = "prometheus", metric = 'bad{a="x"}'`:     `.*the labels are malformed`,
		`source = "prometheus", metric = 'o'`:              `the scrape has no metric o`,
		`source = "prometheus", metric = 'n'`:              `n: found "NaN".*`,
		`source = "prometheus", metric = 'bad'`:            `bad: the labels are malformed`,
		`source = "text", pattern = '"y". (\d+)'`:          `2`,
		`source = "text", pattern = '(x|y).*(?P<value>1)'`: `1`,
		`source = "text", pattern = '\d'`:                  `1`,
		`source = "text", pattern = 'z'`:                   `nothing in the response matches .*`,
	})
	assert.EqualValues(t, 1, fetches.Load())
	assertGauges(t, `url = "`+url+`"`, map[string]string{`source = "json", path = 'm'`: `response is not JSON: invalid character .*`})
}

func TestActuator_ReadsEveryVersion(t *testing.T) {
	url, _ := servePages(t, map[string]string{
		"/old/metrics":                     `{"heap.used": 42}`,
		"/new/metrics":                     `{"names": ["jvm", "http"]}`,
		"/new/metrics/jvm?tag=area%3Aheap": `{"measurements": [{"statistic": "VALUE", "value": 7.0}]}`,
		"/new/metrics/http":                `{"measurements": [{"statistic": "COUNT", "value": 3}, {"statistic": "MAX", "value": "NaN"}]}`,
	})
	old, current := `url = "`+url+`/old", `, `url = "`+url+`/new/", `
	assertGauges(t, `source = "actuator"`, map[string]string{
		old + `metric = "heap.used"`:                         `42`,
		old + `metric = "heap"`:                              `the Actuator has no such metric: heap`,
		current + `metric = "jvm", tags = { area = "heap" }`: `7`,
		current + `metric = "jvm", tags = { area = "hep" }`:  `.*no such metric: jvm with the tags.*hep.*`,
		current + `metric = "names"`:                         `.*no such metric: names`,
		current + `metric = "http", statistic = "max"`:       `metric http: found "NaN".*`,
		current + `metric = "http", statistic = "mean"`:      `metric http: found no statistic mean`,
		`url = "` + url + `/new/metrics/http"`:               `3`,
		`url = "` + url + `/none", metric = "jvm"`:           `metric jvm: .*/none/metrics: server returned 404 Not Found`,
	})
}

func TestEndpoint_SendsCredentialsOnlyToOrigin(t *testing.T) {
	otherOrigin, otherOriginCount := servePages(t, nil)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		switch {
		case r.URL.Query().Has("to"):
			http.Redirect(w, r, r.URL.Query().Get("to"), http.StatusFound)
		case user+password == "opss3cret", r.Header.Get("Authorization") == "Bearer s3cret", r.Host == "s3cret":
			_, _ = io.WriteString(w, "1")
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	at := func(query string) string { return fmt.Sprintf("ca = %q, url = %q, ", ca, server.URL+"/?"+query) }
	assertGauges(t, `source = "json", path = "@this"`, map[string]string{
		at("") + `username = "ops", password = "s3cret"`: `1`,
		at("") + `headers = { host = "s3cret" }`:         `1`,
		at("to=/here") + `token = "s3cret"`:              `1`,
		at("to="+otherOrigin) + `token = "s3cret"`:       server.URL + `/: server returned 302 Found`,
		at("key=s3cret") + `token = "wrong"`:             server.URL + `/: server returned 401 Unauthorized`,
		`url = "` + server.URL + `/?key=s3cret"`:         server.URL + `/: tls: failed to verify.*`,
	})
	assert.Zero(t, otherOriginCount.Load())
}

func TestEndpoint_RejectsOversizedBody(t *testing.T) {
	url, _ := servePages(t, map[string]string{"/": strings.Repeat(" ", 16<<20) + "1"})
	assertGauges(t, `url = "`+url+`"`, map[string]string{`source = "json", path = "@this"`: `.*larger than the limit of 16 MiB`})
}
