package inspect

import (
	"context"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tidegate/tidegate/proxy/internal/platform/redact"
	"github.com/tidegate/tidegate/proxy/internal/services/actuator"
)

// A Metric is summed over the series that its request's tags select.
type Metric struct {
	Name         string        `json:"name"`
	Description  string        `json:"description,omitempty"`
	Unit         string        `json:"unit,omitempty"`
	Measurements []Measurement `json:"measurements"`
	Tags         []Tag         `json:"tags"` // The tags available for further filtering.
}

// A Measurement is one statistic of a metric.
type Measurement struct {
	Statistic string   `json:"statistic"`
	Value     *float64 `json:"value"` // Nil for NaN and the infinities.
}

// A Tag has the values of one tag of a metric.
type Tag struct {
	Tag    string   `json:"tag"`
	Values []string `json:"values"`
}

// A metricList is the response of the metrics endpoint without a metric name.
type metricList struct {
	names  []string                // Sorted.
	values map[string]gjson.Result // Nil except in 1.x, which lists the values and has no tags.
}

func (in *Instance) listMetrics(ctx context.Context) (*metricList, error) {
	if in.metrics != nil {
		return in.metrics, nil
	}
	root, err := in.requestEndpoint(ctx, http.MethodGet, metricsEndpoint, nil)
	if err != nil {
		return nil, err
	}
	if !root.IsObject() {
		return nil, newFormatError("metrics")
	}
	names := root.Get("names")
	list := &metricList{names: mapArray(names, gjson.Result.String)}
	if !names.IsArray() {
		list.values = root.Map()
		for name, value := range list.values {
			if value.Type != gjson.JSON {
				list.names = append(list.names, name)
			}
		}
	}
	slices.Sort(list.names)
	in.metrics = list
	return list, nil
}

// ListMetricNames lists the metrics in alphabetical order.
func (in *Instance) ListMetricNames(ctx context.Context) ([]string, error) {
	list, err := in.listMetrics(ctx)
	if err != nil {
		return nil, err
	}
	return list.names, nil
}

// FetchMetric reads one metric, filtered by tags of the form name:value.
func (in *Instance) FetchMetric(ctx context.Context, name string, tags []string) (Metric, error) {
	if err := validatePathSegment("metric", name); err != nil {
		return Metric{}, err
	}
	for _, tag := range tags {
		if !strings.Contains(tag, ":") {
			return Metric{}, newRequestError(http.StatusBadRequest, "the tag %q has no value; write name:value", tag)
		}
	}
	metric, err := in.readMetric(ctx, name, tags)
	if err != nil {
		return Metric{}, err
	}
	if !metric.IsObject() {
		return Metric{Name: name, Measurements: []Measurement{{"VALUE", parseFinite(metric)}}, Tags: []Tag{}}, nil
	}
	return Metric{
		Name: name, Description: metric.Get("description").Str, Unit: metric.Get("baseUnit").Str,
		Measurements: mapArray(metric.Get("measurements"), func(m gjson.Result) Measurement {
			return Measurement{m.Get("statistic").Str, parseFinite(m.Get("value"))}
		}),
		Tags: mapArray(metric.Get("availableTags"), func(t gjson.Result) Tag {
			maskValue := func(value gjson.Result) string { return redact.MaskText(value.String()) }
			return Tag{t.Get("tag").Str, mapArray(t.Get("values"), maskValue)}
		}),
	}, nil
}

// readMetric returns a metric's JSON object, or its number in 1.x.
func (in *Instance) readMetric(ctx context.Context, name string, tags []string) (metric gjson.Result, err error) {
	list, err := in.listMetrics(ctx)
	if err != nil {
		return metric, err
	}
	if _, exists := slices.BinarySearch(list.names, name); !exists {
		return metric, newRequestError(http.StatusNotFound, "%s has no metric %q", in.Name, name)
	}
	errNoSeries := newRequestError(http.StatusNotFound, "no series of %q has the tags %q", name, tags)
	switch {
	case list.values != nil && len(tags) > 0:
		return metric, errNoSeries
	case list.values != nil:
		return list.values[name], nil
	}
	err = in.callEndpoint(ctx, metricsEndpoint, func(target *url.URL) (err error) {
		metric, err = in.sendJSON(ctx, http.MethodGet, withQuery(target.JoinPath(url.PathEscape(name)), "tag", tags...), nil)
		return err
	})
	if isNotFound(err) {
		return metric, errNoSeries
	}
	return metric, err
}

func withQuery(target *url.URL, name string, values ...string) *url.URL {
	result, query := *target, target.Query()
	query[name] = values
	result.RawQuery = query.Encode()
	return &result
}

func parseFinite(value gjson.Result) *float64 {
	if value.Type != gjson.Number || math.IsInf(value.Num, 0) {
		return nil
	}
	return &value.Num
}

// A metricMapping maps a metric of each Spring Boot version to a result field.
type metricMapping struct {
	target      **int64
	metric      string
	tags        []string
	legacyName  string // Its name in 1.x, if it has one.
	legacyScale int64  // Multiplies the value of 1.x, to convert its unit.
}

// readMetricValues sets each mapping's target, unless the service lacks the metric or reports it as negative.
func (in *Instance) readMetricValues(ctx context.Context, mappings ...metricMapping) error {
	list, err := in.listMetrics(ctx)
	if err != nil {
		return err
	}
	for _, f := range mappings {
		value, scale := list.values[f.legacyName], f.legacyScale
		if list.values == nil {
			metric, err := in.readMetric(ctx, f.metric, f.tags)
			if err != nil && !isNotFound(err) {
				return err
			}
			value, scale = actuator.FindMeasurement(metric, ""), 1
		}
		if value.Type == gjson.Number && value.Num >= 0 {
			*f.target = new(value.Int() * scale)
		}
	}
	return nil
}

// Memory is a JVM's memory usage, in bytes, and its thread count.
type Memory struct {
	HeapUsed      *int64 `json:"heap_used,omitempty"`
	HeapCommitted *int64 `json:"heap_committed,omitempty"`
	HeapMax       *int64 `json:"heap_max,omitempty"`
	NonheapUsed   *int64 `json:"nonheap_used,omitempty"`
	Threads       *int64 `json:"threads,omitempty"`
}

// FetchMemory reads the memory usage from the service's metrics.
func (in *Instance) FetchMemory(ctx context.Context) (Memory, error) {
	const kib = 1024
	var m Memory
	heap := []string{"area:heap"}
	err := in.readMetricValues(ctx,
		metricMapping{&m.HeapUsed, "jvm.memory.used", heap, "heap.used", kib},
		metricMapping{&m.HeapCommitted, "jvm.memory.committed", heap, "heap.committed", kib},
		metricMapping{&m.HeapMax, "jvm.memory.max", heap, "heap", kib},
		metricMapping{&m.NonheapUsed, "jvm.memory.used", []string{"area:nonheap"}, "nonheap.used", kib},
		metricMapping{&m.Threads, "jvm.threads.live", nil, "threads", 1},
	)
	if m.HeapMax != nil { // Rounds up, because each unbounded memory pool adds -1 to the sum.
		*m.HeapMax = (*m.HeapMax + kib - 1) / kib * kib
	}
	return m, err
}
