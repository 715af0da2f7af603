package scrape

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func findValues(t require.TestingT, selector, body string) (values []string) {
	var s Selector
	require.NoError(t, s.UnmarshalText([]byte(selector)))
	require.NoError(t, Scan(strings.NewReader(body), map[string][]func(*Series){s.Name: {func(series *Series) {
		if series.Err == nil && s.Matches(series) {
			values = append(values, string(series.Value))
		}
	}}}, nil))
	return values
}

func TestSelector_MatchesSeries(t *testing.T) {
	const body = "\uFEFFup 1\r\n# HELP heap{area=\"heap\"} 9\n" + `
heap{area="heap",id="G1 Eden",} 8.0e+10 1700000000000
heap{area="heap",id="a,b} \"c\""} 2
	heap { area = "nonheap" }	3
heap_max{area="heap"} 4
heap 5
hits_total{path="/a.b"} 6 # {trace_id="x"} 0.5
{"my.metric","my.label"="x"} 7
# EOF`
	for selector, expected := range map[string][]string{
		`up`:                            {"1"},
		`heap`:                          {"8.0e+10", "2", "3", "5"},
		`heap{area="heap"}`:             {"8.0e+10", "2"},
		`heap{area!='heap'}`:            {"3", "5"},
		`heap{area=""}`:                 {"5"},
		`heap{area=~"hea"}`:             nil,
		`heap{area=~".+", id!~"G1.*"}`:  {"2", "3"},
		`heap{id="a,b} \"c\""}`:         {"2"},
		`hits_total{path=~"/a\.b"}`:     {"6"},
		`hits_total{path=~"/a\\.b"}`:    {"6"},
		`{"my.metric", "my.label"="x"}`: {"7"},
	} {
		assert.Equal(t, expected, findValues(t, selector, body), selector)
	}
}

func TestSelector_RejectsMalformedText(t *testing.T) {
	for _, text := range []string{``, `{a="b"}`, `a{`, `a{b}`, `a{b=c}`, `a{b=="c"}`, `a{b=~"("}`, `sum(a)`, `a b`, `a[5m]`} {
		assert.Error(t, new(Selector).UnmarshalText([]byte(text)), text)
	}
}

func TestScan_ReadsPrometheusEncoderOutput(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		label := rapid.StringOf(rapid.RuneFrom([]rune("an\\\"'\n{},=# é"))).Draw(t, "label")
		registry, metric := prometheus.NewRegistry(), prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "m", Help: "m 1"}, []string{"l"})
		registry.MustRegister(metric)
		metric.WithLabelValues(label).Set(2.5)
		metric.WithLabelValues(label + "x").Set(3.5)
		families, err := registry.Gather()
		require.NoError(t, err)
		var body bytes.Buffer
		format := rapid.SampledFrom([]expfmt.FormatType{expfmt.TypeTextPlain, expfmt.TypeOpenMetrics}).Draw(t, "format")
		require.NoError(t, expfmt.NewEncoder(&body, expfmt.NewFormat(format)).Encode(families[0]))
		assert.Equal(t, []string{"2.5"}, findValues(t, fmt.Sprintf("m{l=%q}", label), body.String()))
	})
}

func TestScan_RejectsOversizedLine(t *testing.T) {
	assert.ErrorContains(t, Scan(strings.NewReader(strings.Repeat("x", maxLineSize+1)), nil, nil), "limit of 1 MiB")
}

func FuzzScan(f *testing.F) {
	f.Add(`a{b=~"c.*"}`, "a{b=\"c\\n\"} 1\n")
	f.Fuzz(func(t *testing.T, selector, body string) {
		if new(Selector).UnmarshalText([]byte(selector)) == nil && len(body) < maxLineSize {
			for _, value := range findValues(t, selector, body) {
				assert.Contains(t, body, value)
			}
		}
	})
}
