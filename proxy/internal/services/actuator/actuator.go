// Package actuator has the URLs and response formats of Spring Boot's Actuator.
package actuator

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// AcceptHeader lists the media types of Spring Boot 1.x to 3.x, newest first.
const AcceptHeader = "application/vnd.spring-boot.actuator.v3+json, application/vnd.spring-boot.actuator.v2+json, " +
	"application/vnd.spring-boot.actuator.v1+json, application/json"

// BuildMetricURL returns the URL of the named metric, filtered by tags, under the
// Actuator URL base. If name is empty, it returns the URL that lists the metrics.
func BuildMetricURL(base url.URL, name string, tags map[string]string) string {
	base.Path, base.RawPath = strings.TrimSuffix(strings.TrimRight(base.Path, "/"), "/metrics")+"/metrics", ""
	if name != "" {
		base.Path += "/" + name
	}
	query := base.Query()
	for _, tag := range slices.Sorted(maps.Keys(tags)) {
		query.Add("tag", tag+":"+tags[tag])
	}
	base.RawQuery = query.Encode()
	return base.String()
}

// FindMeasurement returns one statistic of a metric in the format of 2.x and later.
// If statistic is empty, it returns VALUE, or failing that the first one.
func FindMeasurement(metric gjson.Result, statistic string) gjson.Result {
	measurements := metric.Get("measurements")
	for _, m := range measurements.ForEach {
		if name := m.Get("statistic").Str; strings.EqualFold(name, statistic) || statistic == "" && name == "VALUE" {
			return m.Get("value")
		}
	}
	if statistic != "" {
		return gjson.Result{}
	}
	return measurements.Get("0.value")
}

// FindVersion returns the version in the info endpoint's response, or "".
func FindVersion(info gjson.Result) string {
	return cmp.Or(info.Get("build.version").String(), info.Get("version").String())
}

// ListTagValues returns the values of tag over which metric has been summed.
func ListTagValues(metric gjson.Result, tag string) (values []string) {
	for _, available := range metric.Get("availableTags").ForEach {
		if available.Get("tag").Str == tag {
			for _, value := range available.Get("values").ForEach {
				values = append(values, value.String())
			}
		}
	}
	return values
}
