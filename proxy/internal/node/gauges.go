package node

import (
	"cmp"
	"slices"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/source"
	"github.com/tidegate/tidegate/proxy/internal/node/lifecycle"
)

// getGauge returns the named gauge. Its source and its readers get the same object,
// also across reloads.
func (b *builder) getGauge(name string) *gauge.Gauge {
	return b.GetOrCreate(name, nil, func() *gauge.Gauge { return gauge.New(name) })
}

// exportGauges registers all gauges with the API and the metrics, and returns them.
func exportGauges(b *builder) []*gauge.Gauge {
	gauges := listGauges(b.Generation)
	b.api.RegisterList("gauges", gauges, (*gauge.Gauge).Read)
	b.metrics.MustRegister(gauge.NewCollector(omitRouteGauges(gauges))) // Routes have more detailed metrics.
	return gauges
}

// listGauges returns the gauges that have been requested so far, sorted by name.
func listGauges(g *lifecycle.Generation) []*gauge.Gauge {
	gauges := g.List[*gauge.Gauge]()
	slices.SortFunc(gauges, func(a, b *gauge.Gauge) int { return cmp.Compare(a.Name(), b.Name()) })
	return gauges
}

func omitRouteGauges(gauges []*gauge.Gauge) []*gauge.Gauge {
	return slices.DeleteFunc(slices.Clone(gauges), func(g *gauge.Gauge) bool { return config.IsRouteGauge(g.Name()) })
}

// samplePeriodically calls Sample on each sampler at the swap and after each interval.
func samplePeriodically[T interface{ Sample(time.Time) }](b *builder, interval time.Duration, samplers []T) {
	sampleAll := func() {
		now := time.Now()
		for _, sampler := range samplers {
			sampler.Sample(now)
		}
	}
	b.OnSwap(lifecycle.PhaseConnect, sampleAll)
	b.AddPeriodicTask(interval, sampleAll)
}

// A feedSet is the writers of the [gauge.NAME] gauges, by name.
type feedSet map[string]*source.Feed

func buildFeeds(b *builder) feedSet {
	feeds := feedSet{}
	for name, cfg := range b.cfg.Gauges {
		feeds[name] = buildFeed(b, name, cfg.Identity(), cfg.Transforms, getWatchdog(b, name))
	}
	return feeds
}

// buildFeed returns the writer of the named gauge. The gauge keeps its value across a
// reload if identity is unchanged. watchdog may be nil.
func buildFeed(b *builder, name string, identity any, transforms config.Transforms, watchdog *source.Watchdog) *source.Feed {
	g, staleAfter := b.getGauge(name), b.cfg.StaleAfter(name)
	feed := b.GetOrCreate(name, identity, func() *source.Feed { return source.NewFeed(g, transforms) })
	isNew := !b.IsRetained[*source.Feed](name)
	b.OnSwap(lifecycle.PhaseConfigure, func() {
		if isNew {
			if watchdog != nil {
				watchdog.StartGracePeriod(staleAfter)
			}
			g.Expire()
			g.SetNote("")
		}
		g.SetStaleAfter(staleAfter)
	})
	return feed
}

// getWatchdog returns the component that records an event when the named gauge goes stale.
func getWatchdog(b *builder, name string) *source.Watchdog {
	g := b.getGauge(name)
	return b.GetOrCreateWithHooks(name, nil, func() (*source.Watchdog, lifecycle.Hooks) {
		watchdog := source.NewWatchdog(g, b.journal)
		return watchdog, lifecycle.Hooks{Run: watchdog.Run}
	})
}

// restartGracePeriod suppresses the stale event of a derived gauge while an input that
// the reload changed waits for its first sample.
func restartGracePeriod(b *builder, name string) {
	watchdog := getWatchdog(b, name)
	b.OnSwap(lifecycle.PhaseConfigure, func() { watchdog.StartGracePeriod(b.cfg.StaleAfter(name)) })
}
