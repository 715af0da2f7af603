package source

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/singleflight"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpclient"
	"github.com/tidegate/tidegate/proxy/internal/services/actuator"
)

// ErrNoMetric reports that a reachable Actuator does not have the requested metric.
var ErrNoMetric = errors.New("the Actuator has no such metric")

// An Actuator reads metrics from Spring Boot. Since 2.x each metric has a URL; 1.x has
// them all in one flat list. It is not safe for concurrent use.
type Actuator struct {
	*httpclient.Client
	Base url.URL

	listGroup *singleflight.Group // Deduplicates concurrent fetches of one list; may be nil.
	address   string              // The address that Client dials, if not the host of Base.
	isFlat    bool                // The service was 1.x at the latest read.
}

// FetchMetric returns the named metric: an object for 2.x and later, or a bare value for 1.x.
func (a *Actuator) FetchMetric(ctx context.Context, name string, tags map[string]string) (gjson.Result, error) {
	if !a.isFlat {
		metric, err := a.FetchJSON(ctx, httpclient.Request{URL: actuator.BuildMetricURL(a.Base, name, tags), Accept: actuator.AcceptHeader})
		if status, _ := errors.AsType[httpclient.StatusError](err); err != nil && status.Code != http.StatusNotFound {
			return metric, err
		}
		if metric.Get("measurements").Exists() {
			return metric, nil
		}
	}
	list, err := a.fetchList(ctx)
	if err != nil {
		return list, fmt.Errorf("metric %s: %w", name, err)
	}
	wasFlat := a.isFlat
	a.isFlat = !list.Get("names").IsArray()
	if wasFlat && !a.isFlat {
		return a.FetchMetric(ctx, name, tags)
	}
	value := list.Get(gjson.Escape(name))
	switch {
	case len(tags) > 0:
		return value, fmt.Errorf("%w: %s with the tags %v", ErrNoMetric, name, tags)
	case !a.isFlat || !value.Exists():
		return value, fmt.Errorf("%w: %s", ErrNoMetric, name)
	}
	return value, nil
}

func (a *Actuator) fetchList(ctx context.Context) (gjson.Result, error) {
	request := httpclient.Request{URL: actuator.BuildMetricURL(a.Base, "", nil), Accept: actuator.AcceptHeader}
	if a.listGroup == nil {
		return a.FetchJSON(ctx, request)
	}
	shared, err, _ := a.listGroup.Do(a.address+request.URL, func() (any, error) { return a.FetchJSON(ctx, request) })
	list, _ := shared.(gjson.Result)
	return list, err
}

// GetStatistic returns one statistic of a result of FetchMetric. An empty statistic selects the default.
func GetStatistic(metric gjson.Result, statistic string) (float64, error) {
	if metric.IsObject() {
		metric = actuator.FindMeasurement(metric, statistic)
		if !metric.Exists() {
			return 0, fmt.Errorf("found no statistic %s", statistic)
		}
	}
	return SumJSONValue(metric)
}

// An actuatorReader reads the gauges on one metric, which differ in statistic.
type actuatorReader struct {
	Actuator
	gauges []*config.Gauge
}

func (r *actuatorReader) Read(ctx context.Context) []Sample {
	metric, err := r.FetchMetric(ctx, r.gauges[0].Metric, r.gauges[0].Tags)
	if errors.Is(err, ErrNoMetric) && len(r.gauges[0].Tags) > 0 && !r.isFlat {
		return r.readUnmatchedTags(ctx, err)
	}
	if err != nil {
		return newFailedSamples(len(r.gauges), err)
	}
	samples := make([]Sample, len(r.gauges))
	for i, g := range r.gauges {
		samples[i] = newSample(GetStatistic(metric, g.Statistic)).wrapError("metric " + g.Metric)
	}
	return samples
}

// readUnmatchedTags returns zeros if the metric is a counter or a timer that has
// each of the tag names, since Micrometer creates a series at its first event.
// Otherwise the samples fail with notFound.
func (r *actuatorReader) readUnmatchedTags(ctx context.Context, notFound error) []Sample {
	name, tags := r.gauges[0].Metric, r.gauges[0].Tags
	samples := newFailedSamples(len(r.gauges), notFound)
	metric, err := r.FetchMetric(ctx, name, nil)
	if err != nil || !actuator.FindMeasurement(metric, "COUNT").Exists() {
		return samples
	}
	for tag := range tags {
		if len(actuator.ListTagValues(metric, tag)) == 0 {
			return samples
		}
	}
	for i, g := range r.gauges {
		if actuator.FindMeasurement(metric, g.Statistic).Exists() {
			samples[i] = Sample{Note: fmt.Sprintf("no series of %s has the tags %v: the counter is zero, or a tag is mistyped", name, tags)}
		}
	}
	return samples
}
