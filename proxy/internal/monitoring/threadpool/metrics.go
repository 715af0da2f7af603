package threadpool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/source"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpclient"
	"github.com/tidegate/tidegate/proxy/internal/platform/scrape"
	"github.com/tidegate/tidegate/proxy/internal/services/actuator"
)

// readActuator requests each pool by its tag value, because Actuator sums over omitted tags.
// Requests are sequential, because each occupies a thread of the service.
func (r *reader) readActuator(ctx context.Context, result *reading) error {
	active, err := r.actuator.FetchMetric(ctx, r.Metrics[config.PoolActive], nil)
	if err != nil {
		return err
	}
	all := actuator.ListTagValues(active, r.Tag)
	if len(all) == 0 {
		all = []string{""}
	}
	names, err := r.selectPools(all)
	if err != nil {
		return err
	}
	for _, name := range names {
		var tags map[string]string
		if len(all) > 1 {
			tags = map[string]string{r.Tag: name}
		}
		for stat, metricName := range r.Metrics {
			metric, err := active, error(nil)
			if stat != config.PoolActive || tags != nil {
				metric, err = r.actuator.FetchMetric(ctx, metricName, tags)
			}
			if err != nil && !errors.Is(err, source.ErrNoMetric) {
				return err
			}
			if value, err := source.GetStatistic(metric, ""); err == nil {
				result.set(poolID{name: name}, stat, value)
			} else if stat == config.PoolActive {
				return fmt.Errorf("metric %s: %w", metricName, err)
			}
		}
	}
	return nil
}

func (r *reader) readPrometheus(ctx context.Context, result *reading) error {
	var parseErr error
	visitors := map[string][]func(*scrape.Series){}
	for stat, metric := range r.Metrics {
		visitors[metric] = append(visitors[metric], func(series *scrape.Series) {
			value, err := source.ParseSeriesValue(series)
			if err == nil && len(result.pools) <= maxPools {
				result.set(poolID{string(series.Label(r.Tag)), series.FormatLabels()}, stat, value)
			} else if err != nil && stat == config.PoolActive {
				parseErr = fmt.Errorf("%s: %w", metric, err)
			}
		})
	}
	err := r.client.Fetch(ctx, httpclient.Request{URL: r.URL.Unredacted(), Accept: scrape.Accept}, func(body io.Reader) error {
		return scrape.Scan(body, visitors, nil)
	})
	return cmp.Or(err, parseErr)
}
