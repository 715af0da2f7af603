package node

import (
	"slices"

	"github.com/tidegate/tidegate/internal/job"
	"github.com/tidegate/tidegate/proxy/internal/admission/gate"
	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/pipeline"
	"github.com/tidegate/tidegate/proxy/internal/jobqueue"
	"github.com/tidegate/tidegate/proxy/internal/jobqueue/httpworker"
	"github.com/tidegate/tidegate/proxy/internal/node/lifecycle"
)

// buildQueues returns the queues by name, and delivers the jobs of those with upstreams.
func buildQueues(b *builder, upstreams upstreamSet, limiters limiterSet) map[string]*jobqueue.Queue {
	newDestination := func(name string) jobqueue.Destination {
		return jobqueue.Destination{NewHandler: httpworker.NewHandlerFactory(upstreams[name]), Limiter: limiters.byUpstream[name]}
	}
	queues := map[string]*jobqueue.Queue{}
	for _, name := range getSortedNames(b.cfg.Queues) {
		cfg := b.cfg.Queues[name]
		queues[name] = buildQueue(b, name, cfg)
		if cfg.Upstream != "" {
			buildDelivery(b, name, "", newDestination(cfg.Upstream))
		}
		for selector, upstreamName := range cfg.Upstreams {
			buildDelivery(b, name, selector, newDestination(upstreamName))
		}
	}
	b.api.RegisterQueues(b.List[*jobqueue.Queue]())
	b.metrics.MustRegister(jobqueue.NewCollector(b.List[*jobqueue.Queue]()))
	return queues
}

func buildQueue(b *builder, name string, cfg *config.Queue) *jobqueue.Queue {
	gauges := jobqueue.Gauges{
		Backlog: b.getGauge(config.QueueGaugeName(name, config.QueueBacklog)),
		Age:     b.getGauge(config.QueueGaugeName(name, config.QueueAge)),
		Workers: b.getGauge(config.QueueGaugeName(name, config.QueueWorkers)),
		Rate:    b.getGauge(config.QueueGaugeName(name, config.QueueRate)),
		Bytes:   b.getGauge(config.QueueGaugeName(name, config.QueueBytes)),
		Dead:    b.getGauge(config.QueueGaugeName(name, config.QueueDead)),
	}
	queue := b.GetOrCreateWithHooks(name, getRedisIdentity(b.cfg.Cluster), func() (*jobqueue.Queue, lifecycle.Hooks) {
		q := jobqueue.New(name, *cfg, openJobStore(b.cfg.Cluster, name), gauges, b.journal, b.log)
		return q, lifecycle.Hooks{Run: q.Run, Drain: q.Drain, Close: q.Close}
	})
	b.OnSwap(lifecycle.PhaseConfigure, func() { queue.Configure(*cfg, b.cfg.Routes) })
	return queue
}

// buildDelivery makes this node a worker that sends the jobs of one lane of a queue to destination.
func buildDelivery(b *builder, queueName, lane string, destination jobqueue.Destination) {
	concurrency := b.cfg.Queues[queueName].Concurrency
	identity := []any{getRedisIdentity(b.cfg.Cluster), concurrency}
	delivery := b.GetOrCreateWithHooks(queueName+"/"+lane, identity, func() (*jobqueue.Delivery, lifecycle.Hooks) {
		d := jobqueue.NewDelivery(openJobStore(b.cfg.Cluster, queueName), lane, concurrency, destination, b.log.With("queue", queueName))
		return d, lifecycle.Hooks{Run: d.Run, Drain: d.Drain, Close: d.Close}
	})
	b.OnSwap(lifecycle.PhaseServe, func() { delivery.SetDestination(destination) })
}

// buildDeferredDelivery sends a route's deferred requests through its gates and limiter
// to its upstream.
func buildDeferredDelivery(b *builder, route *pipeline.Route, gates gateSet) {
	destination := jobqueue.Destination{Route: string(route.Config.Name), Split: route.Split, Gates: map[string]exchange.Gate{}}
	var routeGates []*gate.Gate
	for _, name := range route.Config.Gates {
		destination.Gates[name] = gates.byName[name]
		routeGates = append(routeGates, gates.byName[name])
	}
	destination.AreGatesOpen = func() bool { return !slices.ContainsFunc(routeGates, (*gate.Gate).IsRefusingAll) }
	for _, lane := range jobqueue.ListDeferredLanes(route.Config) {
		buildDelivery(b, route.Config.Queue, lane, destination)
	}
}

func openJobStore(cfg *config.Cluster, queueName string) *job.Store {
	return job.Open(cfg.Redis, string(cfg.Name), queueName)
}
