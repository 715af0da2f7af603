package orca

import (
	"encoding/base64"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
)

func appendDouble(b []byte, number protowire.Number, value float64) []byte {
	return protowire.AppendFixed64(protowire.AppendTag(b, number, protowire.Fixed64Type), math.Float64bits(value))
}

func appendEntry(b []byte, key string, value float64) []byte {
	entry := appendDouble(protowire.AppendString([]byte{1<<3 | 2}, key), 2, value)
	return protowire.AppendBytes(protowire.AppendTag(b, 8, protowire.BytesType), entry)
}

var reports = []string{
	"TEXT cpu_utilization=0.3, named_metrics.other=1, named_metrics.a.b=12",
	"cpu_utilization:0.3,named_metrics.a.b:1.2e1",
	`JSON {"cpu_utilization": 0.3, "named_metrics": {"other": 1, "a.b": 12}}`,
	`JSON {"cpuUtilization": 0.3, "namedMetrics": {"a.b": "12"}}`,
	"BIN " + base64.StdEncoding.EncodeToString(appendEntry(appendEntry(appendDouble(nil, 1, 0.3), "other", 1), "a.b", 12)),
}

func newTestMetric(t testing.TB, name string) *Metric {
	m, err := NewMetric(name)
	require.NoError(t, err)
	return m
}

func TestParse_ReadsEveryFormatWithoutAllocating(t *testing.T) {
	for _, text := range reports {
		report := []byte(text)
		for name, expected := range map[string]float64{"cpu_utilization": 0.3, "named_metrics.a.b": 12} {
			m := newTestMetric(t, name)
			value, err := m.Parse(report)
			require.NoError(t, err, text)
			assert.Equal(t, expected, value, text)
			assert.Zero(t, testing.AllocsPerRun(10, func() { _, _ = m.Parse(report) }), text)
		}
		_, err := newTestMetric(t, "named_metrics.a").Parse(report)
		assert.ErrorIs(t, err, ErrMissing, text)
	}
}

func TestGetParser_ReadsBinaryHeaderWithoutPrefix(t *testing.T) {
	value, err := newTestMetric(t, "eps").GetParser("Endpoint-Load-Metrics-Bin")(base64.StdEncoding.AppendEncode(nil, appendDouble(nil, 7, 2.5)))
	require.NoError(t, err)
	assert.Equal(t, 2.5, value)
}

func TestMetric_RejectsInvalidNamesAndReports(t *testing.T) {
	for _, name := range []string{"", "cpu", "named_metrics", "named_metrics.", "eps.x"} {
		_, err := NewMetric(name)
		assert.Error(t, err, name)
	}
	for _, report := range []string{"TEXT eps=high", `JSON {"eps": null}`, "BIN !", "BIN OQ", "BIN OAE"} {
		_, err := newTestMetric(t, "eps").Parse([]byte(report))
		assert.ErrorIs(t, err, ErrMalformed, report)
	}
}

func FuzzParse(f *testing.F) {
	for _, report := range reports {
		f.Add([]byte(report))
	}
	m := newTestMetric(f, "named_metrics.a.b")
	f.Fuzz(func(t *testing.T, report []byte) {
		if _, err := m.Parse(report); err != nil {
			assert.Contains(t, []error{ErrMissing, ErrMalformed}, err)
		}
	})
}

func TestMetric_OmittedScalarIsZeroInEveryForm(t *testing.T) {
	m := newTestMetric(t, "mem_utilization")
	for _, text := range append([]string{"JSON {}", "BIN "}, reports...) {
		report := []byte(text)
		value, err := m.Parse(report)
		require.NoError(t, err, text)
		assert.Zero(t, value, text)
		assert.Zero(t, testing.AllocsPerRun(10, func() { _, _ = m.Parse(report) }), text)
	}
}

func TestMetric_InvalidReportIsNeverZero(t *testing.T) {
	for report, expected := range map[string]error{
		``: ErrMissing, `0.9`: ErrMissing, `TEXT memory=0.9`: ErrMissing, `JSON {"memory": 0.9}`: ErrMissing,
		`JSON`: ErrMalformed, `JSON []`: ErrMalformed, `JSON {"eps": 1, "mem_util`: ErrMalformed,
	} {
		_, err := newTestMetric(t, "mem_utilization").Parse([]byte(report))
		assert.ErrorIs(t, err, expected, report)
	}
}
