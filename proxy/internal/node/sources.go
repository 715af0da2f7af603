package node

import (
	"context"

	"github.com/tidegate/tidegate/proxy/internal/cluster/pushgauge"
	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/source"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/threadpool"
	"github.com/tidegate/tidegate/proxy/internal/node/lifecycle"
	"github.com/tidegate/tidegate/proxy/internal/platform/periodic"
	"github.com/tidegate/tidegate/proxy/internal/services/registry"
)

// gaugeSources are the polls and derived gauges of one generation. They run as its
// tasks, so no poll is in progress during a swap.
type gaugeSources struct {
	jobs        []source.Job
	derivations source.Derivations
}

func (s *gaugeSources) addJob(b *builder, job source.Job) {
	s.jobs = append(s.jobs, job)
	b.AddTask(job.Run)
}

// buildSources builds the sources of polled and derived gauges.
func buildSources(b *builder, feeds feedSet, upstreams upstreamSet) *gaugeSources {
	sources := new(gaugeSources)
	plan := source.Plan{Derivations: &sources.derivations, Servers: upstreams.newServerLister}
	for name, cfg := range b.cfg.Gauges {
		switch {
		case cfg.Source == "redis":
			keys := b.GetOrCreate(name, cfg.Identity(), func() *source.RedisKeys { return source.NewRedisKeys(cfg.RedisSource) })
			plan.Add(cfg, feeds[name], keys)
		case cfg.IsPolled():
			plan.Add(cfg, feeds[name], nil)
		case cfg.Source == "expr":
			expr := source.NewExpr(cfg.Expr.Formula, b.getGauge)
			sources.derivations.Add(expr.Inputs, []*gauge.Gauge{b.getGauge(name)}, expr.NewPublisher(feeds[name]))
			restartGracePeriod(b, name)
		}
	}
	for _, job := range plan.BuildJobs() {
		sources.addJob(b, job)
	}
	var stopDerivations func()
	b.OnSwap(lifecycle.PhaseConnect, func() { stopDerivations = sources.derivations.Start() })
	b.AddTask(func(ctx context.Context) {
		<-ctx.Done()
		stopDerivations()
	})
	return sources
}

// buildHeaderSources returns the sources of the gauges that read response headers, by upstream name.
func buildHeaderSources(b *builder, feeds feedSet) map[string]source.HeaderGroup {
	byUpstream := map[string]source.HeaderGroup{}
	for name, cfg := range b.cfg.Gauges {
		if cfg.Source != "header" {
			continue
		}
		identity := []any{lifecycle.PointerID(feeds[name]), cfg.StaleAfter}
		header := b.GetOrCreateWithHooks(name, identity, func() (*source.Header, lifecycle.Hooks) {
			h := source.NewHeader(cfg, feeds[name])
			return h, lifecycle.Hooks{Run: h.Run}
		})
		byUpstream[cfg.Upstream] = append(byUpstream[cfg.Upstream], header)
	}
	return byUpstream
}

// buildClusterSources builds the gauges that are pushed or that aggregate registered instances.
func buildClusterSources(b *builder, c clusterComponents, feeds feedSet) {
	getAggregator := func(name, combine string) *source.Aggregator {
		identity := []any{lifecycle.PointerID(feeds[name]), lifecycle.PointerID(c.store), combine}
		return b.GetOrCreate(name, identity, func() *source.Aggregator { return source.NewAggregator(feeds[name], combine) })
	}
	pushed := map[string]pushgauge.Gauge{}
	for name, cfg := range b.cfg.Gauges {
		switch {
		case cfg.Source == "push":
			pushed[name] = pushgauge.Gauge{Senders: getAggregator(name, cfg.Combine), StaleAfter: cfg.StaleAfter}
		case cfg.Source == "instances" && cfg.InstanceMetric != "":
			aggregate := c.registry.NewAggregate(cfg.Application, cfg.InstanceMetric, getAggregator(name, cfg.Aggregate))
			pollRegistry(b, feeds[name], aggregate.Update)
		case cfg.Source == "instances":
			pollRegistry(b, feeds[name], func() error {
				upCount, err := c.registry.CountUpInstances(cfg.Application)
				if err == nil {
					feeds[name].Set(float64(upCount))
				}
				return err
			})
		}
	}
	b.OnSwap(lifecycle.PhasePublish, func() { c.pushes.SetGauges(pushed) })
	b.api.RegisterPushes(c.pushes)
}

// pollRegistry calls update as often as the registry changes, and reports its errors to feed.
func pollRegistry(b *builder, feed *source.Feed, update func() error) {
	b.AddTask(func(ctx context.Context) {
		periodic.RunImmediately(ctx, registry.ReconcileInterval, func() {
			if err := update(); err != nil {
				feed.Fail(err)
			}
		})
	})
}

// buildPools returns the [pool.NAME] thread pools by name, and adds their sources to sources.
func buildPools(b *builder, sources *gaugeSources) map[string]*threadpool.Pool {
	pools := map[string]*threadpool.Pool{}
	for name, cfg := range b.cfg.Pools {
		pool := buildPool(b, name, cfg)
		if cfg.Kind == "gauges" {
			derivePool(b, name, pool, &sources.derivations)
		} else {
			sources.addJob(b, pool.NewJob(cfg, &sources.derivations))
		}
		if cfg.LogInterval > 0 {
			b.AddPeriodicTask(cfg.LogInterval, func() { pool.Log(b.log) })
		}
		pools[name] = pool
	}
	return pools
}

// buildPool gives only the percent gauge a watchdog, so that an unresponsive service
// causes one event.
func buildPool(b *builder, name string, cfg *config.Pool) *threadpool.Pool {
	feeds := map[string]*source.Feed{}
	for _, metric := range cfg.MetricNames() {
		gaugeName := config.PoolGaugeName(name, metric)
		var watchdog *source.Watchdog
		if metric == config.PoolPercent {
			watchdog = getWatchdog(b, gaugeName)
		}
		feeds[metric] = buildFeed(b, gaugeName, cfg.Identity(), config.Transforms{}, watchdog)
	}
	percent := b.getGauge(config.PoolGaugeName(name, config.PoolPercent))
	return b.GetOrCreate(name, cfg.Identity(), func() *threadpool.Pool { return threadpool.New(name, cfg.Kind, feeds, percent) })
}

// derivePool computes the metrics of pool from expressions over other gauges.
func derivePool(b *builder, name string, pool *threadpool.Pool, derivations *source.Derivations) {
	cfg, exprs := b.cfg.Pools[name], map[string]*source.Expr{}
	var inputs, outputs []*gauge.Gauge
	for metric, expr := range cfg.Exprs() {
		exprs[metric] = source.NewExpr(expr.Formula, b.getGauge)
		inputs = append(inputs, exprs[metric].Inputs...)
	}
	for _, metric := range cfg.MetricNames() {
		outputs = append(outputs, b.getGauge(config.PoolGaugeName(name, metric)))
	}
	derivations.Add(inputs, outputs, pool.NewPublisher(exprs))
	restartGracePeriod(b, config.PoolGaugeName(name, config.PoolPercent))
}
