package source

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"regexp"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
	"github.com/tidegate/tidegate/proxy/internal/platform/scrape"
)

// A metricSums holds the sums over one metric. Those whose selectors have an equality
// matcher are indexed by it, so that a series is compared only with likely matches.
type metricSums struct {
	all, unindexed []*seriesSum
	byLabel        map[string]map[string][]*seriesSum // By label and value.
	isPresent      bool                               // The scrape has the metric.
	metricType     string                             // Empty unless a "# TYPE" line has exactly this name.
}

func (m *metricSums) add(s *seriesSum) {
	s.metric = m
	m.all = append(m.all, s)
	label, value := s.selector.GetEqualityMatcher()
	if label == "" {
		m.unindexed = append(m.unindexed, s)
		return
	}
	if m.byLabel[label] == nil {
		m.byLabel[label] = map[string][]*seriesSum{}
	}
	m.byLabel[label][value] = append(m.byLabel[label][value], s)
}

func (m *metricSums) visit(series *scrape.Series) {
	m.isPresent = true
	if series.Err != nil {
		addSeries(m.all, series)
		return
	}
	addSeries(m.unindexed, series)
	for label, byValue := range m.byLabel {
		addSeries(byValue[string(series.Label(label))], series)
	}
}

// A seriesSum adds up the series that one selector matches in one scrape.
type seriesSum struct {
	selector  *scrape.Selector
	metric    *metricSums
	isRate    bool // The gauge has transform = "rate", which is for counters.
	isMatched bool
	sum       float64
	err       error
}

func addSeries(sums []*seriesSum, series *scrape.Series) {
	for _, s := range sums {
		if series.Err != nil || s.selector.Matches(series) {
			value, err := ParseSeriesValue(series)
			s.isMatched = true
			s.sum += value
			s.err = cmp.Or(s.err, err)
		}
	}
}

// scanSums returns a sum at the index of each prometheus gauge. It does not read
// body if there is none.
func scanSums(body io.Reader, gauges []*config.Gauge) ([]seriesSum, error) {
	sums, visitors := make([]seriesSum, len(gauges)), map[string][]func(*scrape.Series){}
	metrics := map[string]*metricSums{}
	for i, g := range gauges {
		if g.Source != "prometheus" {
			continue
		}
		name := g.Series.Name
		if metrics[name] == nil {
			metrics[name] = &metricSums{byLabel: map[string]map[string][]*seriesSum{}}
			visitors[name] = append(visitors[name], metrics[name].visit)
		}
		sums[i].selector, sums[i].isRate = &g.Series, g.Transform == "rate"
		metrics[name].add(&sums[i])
	}
	if len(metrics) == 0 {
		return sums, nil
	}
	return sums, scrape.Scan(body, visitors, func(family, metricType []byte) { recordType(metrics, family, metricType) })
}

// counterSuffixes has, for each type of family, what the names of its counters add
// to the family's name. OpenMetrics declares a counter without its "_total".
var counterSuffixes = map[string][]string{
	"counter": {"_total"}, "summary": {"_count", "_sum"}, "histogram": {"_count", "_sum", "_bucket"},
}

// recordType applies a "# TYPE" line to metrics, which is keyed by name.
func recordType(metrics map[string]*metricSums, family, metricType []byte) {
	if metric := metrics[string(family)]; metric != nil {
		metric.metricType = string(metricType)
		metric.isPresent = metric.isPresent || metric.metricType == "counter" && bytes.HasSuffix(family, []byte("_total"))
	}
	for _, suffix := range counterSuffixes[string(metricType)] {
		if metric := metrics[string(family)+suffix]; metric != nil {
			metric.isPresent = true
		}
	}
}

var counterName = regexp.MustCompile(`_(total|count|sum|bucket)$`)

// isCounter reports whether the selected series only count up from zero. Client
// libraries create such a series at its first increment.
func (s *seriesSum) isCounter() bool {
	return s.isRate || s.metric.metricType == "counter" || s.metric.metricType != "gauge" && counterName.MatchString(s.selector.Name)
}

func (s *seriesSum) toSample() Sample {
	switch {
	case !s.metric.isPresent:
		return Sample{Err: fmt.Errorf("the scrape has no metric %s", s.selector.Name)}
	case !s.isMatched && s.isCounter():
		return Sample{Note: fmt.Sprintf("no series matches %v: the counter is zero, or a label is mistyped", s.selector)}
	case !s.isMatched:
		return Sample{Err: fmt.Errorf("no series has the labels of %v", s.selector)}
	case s.err != nil:
		return Sample{Err: fmt.Errorf("%v: %w", s.selector, s.err)}
	}
	return Sample{Value: s.sum}
}

// ParseSeriesValue returns the value of series, or its syntax error.
func ParseSeriesValue(series *scrape.Series) (float64, error) {
	if series.Err != nil {
		return 0, series.Err
	}
	return gauge.ParseNumber(string(series.Value))
}
