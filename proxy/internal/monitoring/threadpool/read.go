package threadpool

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/source"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpclient"
)

// maxPools is the maximum number of pools that are read from one service.
const maxPools = 256

// A reader reads the pools of one service.
type reader struct {
	*config.Pool
	config.PoolLayout
	client   *httpclient.Client
	actuator source.Actuator
}

// NewJob returns the job that polls the pool's statistics from its service.
func (p *Pool) NewJob(cfg *config.Pool, derivations *source.Derivations) source.Job {
	poll := func(ctx context.Context, s source.Schedule) {
		r := newReader(cfg)
		defer r.client.Close()
		source.Poll(ctx, s, r.read, func(r reading) { derivations.Batch(func() { p.publish(r) }) })
	}
	return source.Job{Interval: cfg.Interval, Timeout: cfg.Timeout, Poll: poll}
}

// NewPublisher returns a function that evaluates exprs, keyed by statistic, and publishes the results.
func (p *Pool) NewPublisher(exprs map[string]*source.Expr) func() {
	return func() {
		var r reading
		for stat, expr := range exprs {
			if s := expr.Evaluate(); s.Err == nil {
				r.set(poolID{}, stat, s.Value)
			} else if isRequiredStat(stat) {
				r.err = s.Err
			}
		}
		p.publish(r)
	}
}

// isRequiredStat reports whether a read fails without stat.
func isRequiredStat(stat string) bool { return stat == config.PoolActive || stat == config.PoolMax }

func newReader(cfg *config.Pool) *reader {
	client := httpclient.NewClient(cfg.NewClientOptions())
	return &reader{cfg, cfg.Layout(), client, source.Actuator{Client: client, Base: cfg.URL.URL.URL}}
}

// read fetches the statistics of the pools that the configuration selects.
func (r *reader) read(ctx context.Context) (result reading) {
	switch r.Source {
	case "actuator":
		result.err = r.readActuator(ctx, &result)
	case "prometheus":
		result.err = r.readPrometheus(ctx, &result)
	case "jolokia":
		result.err = r.readJolokia(ctx, &result)
	case "status":
		result.err = r.readStatus(ctx, &result)
	case "console":
		result.err = r.readConsole(ctx, &result)
	}
	if result.err != nil {
		return result
	}
	maps.DeleteFunc(result.pools, func(_ poolID, stats map[string]float64) bool {
		_, hasActive := stats[config.PoolActive]
		return !hasActive
	})
	var names, selected []string
	for _, id := range slices.SortedFunc(maps.Keys(result.pools), comparePoolIDs) {
		names = append(names, id.name)
	}
	selected, result.err = r.selectPools(names)
	maps.DeleteFunc(result.pools, func(id poolID, _ map[string]float64) bool { return !slices.Contains(selected, id.name) })
	return result
}

// selectPools returns the names that equal the configured name or, without one, match the layout's default.
func (r *reader) selectPools(names []string) ([]string, error) {
	if len(names) > maxPools {
		return nil, fmt.Errorf("the service has more than the limit of %d pools", maxPools)
	}
	selected := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return name != r.Name && (r.Name != "" || !strings.HasPrefix(name, r.NamePrefix) || r.ExcludedName != "" && name == r.ExcludedName)
	})
	switch {
	case len(names) == 0:
		return nil, fmt.Errorf("response has no %s pool: metric %q is missing", r.Kind, r.Metrics[config.PoolActive])
	case len(selected) == 0:
		return nil, fmt.Errorf("the service has no such pool; set name to one of %.80q", names)
	}
	return selected, nil
}
