package node

import (
	"context"

	"github.com/tidegate/tidegate/proxy/internal/admin/api"
	"github.com/tidegate/tidegate/proxy/internal/admission/gate"
	"github.com/tidegate/tidegate/proxy/internal/admission/limiter"
	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/upstream"
	"github.com/tidegate/tidegate/proxy/internal/jobqueue"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/alert"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/notify"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/source"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/threadpool"
	"github.com/tidegate/tidegate/proxy/internal/node/lifecycle"
)

func buildNotifiers(b *builder, c clusterComponents, upstreams upstreamSet) {
	for _, name := range getSortedNames(b.cfg.Notifiers) {
		notifier := b.GetOrCreateWithHooks(name, nil, func() (*notify.Notifier, lifecycle.Hooks) {
			n := notify.New(name, b.log)
			return n, lifecycle.Hooks{Run: n.Run, Drain: n.Drain}
		})
		b.OnSwap(lifecycle.PhaseConfigure, func() { notifier.Configure(b.cfg.Notifiers[name]) })
	}
	notifiers := b.List[*notify.Notifier]()
	dispatcher := buildDispatcher(b, c.outbox)
	lookups := notify.Lookups{
		HasSubject:    func(kind event.Kind, subject string) bool { return isSubjectRetained(b, kind, subject) },
		HasServer:     upstreams.hasServer,
		GetLiveEvents: func() []event.Event { return c.registry.FilterLiveEvents(b.journal.Events()) },
	}
	b.OnSwap(lifecycle.PhaseConnect, func() { dispatcher.Configure(notifiers, lookups) })
	b.api.RegisterList("notifiers", notifiers, (*notify.Notifier).Status)
	b.metrics.MustRegister(notify.NewCollector(notifiers))
}

// buildDispatcher subscribes at the swap rather than in the Run hook, so that the
// dispatcher receives the alerts that the first samples raise.
func buildDispatcher(b *builder, outbox *event.Journal) *notify.Dispatcher {
	return b.GetOrCreateWithHooks("", nil, func() (*notify.Dispatcher, lifecycle.Hooks) {
		dispatcher := notify.NewDispatcher(b.node.name)
		subscription, unsubscribe := context.WithCancel(context.Background())
		var outboxEvents, journalEvents <-chan event.Event
		b.OnSwap(lifecycle.PhaseConfigure, func() {
			outboxEvents = outbox.Subscribe(subscription)
			journalEvents = b.journal.Subscribe(subscription)
		})
		return dispatcher, lifecycle.Hooks{Run: func(ctx context.Context) {
			defer unsubscribe()
			dispatcher.Dispatch(ctx, outboxEvents, journalEvents)
		}}
	})
}

// isSubjectRetained reports whether the component that began a condition with an event
// of the given kind and subject survives the reload, and so can still resolve it.
func isSubjectRetained(b *builder, kind event.Kind, subject string) bool {
	switch kind {
	case event.ClusterDisconnected:
		return b.cfg.Cluster != nil && string(b.cfg.Cluster.Name) == subject
	case event.AlertRaised:
		return b.IsRetained[*alert.Alert](subject)
	case event.GateClosed:
		return b.IsRetained[*gate.Gate](subject)
	case event.GaugeStale:
		return b.IsRetained[*source.Watchdog](subject)
	case event.LimiterShedding:
		return b.IsRetained[*limiter.Limiter](subject) || b.IsRetained[*limiter.Bulkhead](subject)
	case event.QueueRefusing:
		return b.IsRetained[*jobqueue.Queue](subject)
	case event.ServerDown:
		return b.IsRetained[*upstream.Upstream](subject)
	}
	return false
}

// buildAlerts builds the [alert.NAME] alerts, and an alert for each pool with a ladder.
func buildAlerts(b *builder, pools map[string]*threadpool.Pool) {
	for _, name := range getSortedNames(b.cfg.Alerts) {
		buildAlert(b, name, b.cfg.Alerts[name].Gauge, b.cfg.Alerts[name].Ladder, nil)
	}
	var watchedPools []api.WatchedPool
	for _, name := range getSortedNames(pools) {
		watched := api.WatchedPool{Pool: pools[name]}
		if ladder := b.cfg.Pools[name].Ladder; len(ladder.Thresholds) > 0 {
			gaugeName := config.PoolGaugeName(name, config.PoolPercent)
			watched.Alert = buildAlert(b, config.PoolAlertName(name), gaugeName, ladder, pools[name].Details)
		}
		watchedPools = append(watchedPools, watched)
	}
	b.api.RegisterList("alerts", b.List[*alert.Alert](), (*alert.Alert).Status)
	b.api.RegisterPools(watchedPools)
}

func buildAlert(b *builder, name, gaugeName string, ladder config.Ladder, getDetails alert.DetailsFunc) *alert.Alert {
	g := b.getGauge(gaugeName)
	a := b.GetOrCreateWithHooks(name, gaugeName, func() (*alert.Alert, lifecycle.Hooks) {
		a := alert.New(name, g, b.journal)
		return a, lifecycle.Hooks{Run: a.Run}
	})
	b.OnSwap(lifecycle.PhaseObserve, func() { a.Configure(ladder, getDetails) })
	return a
}
