package source

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpclient"
	"github.com/tidegate/tidegate/proxy/internal/services/actuator"
)

// A Plan groups polled gauges into jobs, so that gauges with the same target share each read.
type Plan struct {
	// Servers returns a function that lists the current servers of upstream.
	Servers func(upstream string) func() []Server
	// Derivations are computed after each read, once all of the read's gauges are set.
	Derivations *Derivations

	targets  map[pollTarget][]plannedGauge
	accesses map[accessKey]*access
}

// A pollTarget holds the settings that must be equal for gauges to share a read.
type pollTarget struct {
	protocol, upstream, address string
	access                      *access
}

// An access is one set of HTTP credentials. Gauges that use it share Actuator list fetches through listGroup.
type access struct {
	config.HTTPAccess
	listGroup singleflight.Group
}

type plannedGauge struct {
	cfg  *config.Gauge
	feed *Feed
	keys *RedisKeys
}

// Add registers a polled gauge. keys is nil unless cfg.Source is "redis".
func (p *Plan) Add(cfg *config.Gauge, feed *Feed, keys *RedisKeys) {
	if p.targets == nil {
		p.targets, p.accesses = map[pollTarget][]plannedGauge{}, map[accessKey]*access{}
	}
	key := pollTarget{cfg.Source, cfg.Upstream, cfg.URL.Unredacted(), p.internAccess(cfg.HTTPAccess)}
	switch cfg.Source {
	case "json", "text", "prometheus":
		key.protocol = "http"
	case "actuator":
		key.address = actuator.BuildMetricURL(cfg.URL.URL.URL, cfg.Metric, cfg.Tags)
	case "redis":
		key.address = cfg.Redis.Reveal()
	case "system":
		key.address = cfg.Metric + " " + cfg.Path
	}
	p.targets[key] = append(p.targets[key], plannedGauge{cfg, feed, keys})
}

// An accessKey is the comparable form of a config.HTTPAccess.
type accessKey struct {
	username, headers string
	password, token   config.Secret
	tls               config.ClientTLS
}

// internAccess returns the same pointer for all equal values of cfg.
func (p *Plan) internAccess(cfg config.HTTPAccess) *access {
	key := accessKey{username: cfg.Username, password: cfg.Password, token: cfg.Token, tls: cfg.ClientTLS}
	for _, name := range slices.Sorted(maps.Keys(cfg.Headers)) {
		key.headers += name + ":" + cfg.Headers[name].Reveal() + "\n"
	}
	if p.accesses[key] == nil {
		p.accesses[key] = &access{HTTPAccess: cfg}
	}
	return p.accesses[key]
}

// BuildJobs returns one job per target, at the shortest interval of its gauges. A gauge
// with a transform keeps its own interval, which may require a separate job.
func (p *Plan) BuildJobs() (jobs []Job) {
	for key, gauges := range p.targets {
		shortest := slices.MinFunc(gauges, func(a, b plannedGauge) int { return cmp.Compare(a.cfg.Interval, b.cfg.Interval) }).cfg.Interval
		byInterval := map[time.Duration][]plannedGauge{}
		for _, g := range gauges {
			interval := shortest
			if g.cfg.Transform != "" {
				interval = g.cfg.Interval
			}
			byInterval[interval] = append(byInterval[interval], g)
		}
		for interval, sharing := range byInterval {
			jobs = append(jobs, p.buildJob(key, interval, sharing))
		}
	}
	return jobs
}

func (p *Plan) buildJob(key pollTarget, interval time.Duration, gauges []plannedGauge) Job {
	j, target := Job{Interval: interval}, gauges[0].cfg.URL.URL.URL
	for _, g := range gauges {
		j.Timeout = max(j.Timeout, g.cfg.Timeout)
		j.needsTwoReads = j.needsTwoReads || g.cfg.Transform != ""
	}
	newReader := func(target url.URL, address string) reader { return key.newReader(target, address, gauges) }
	if key.upstream != "" {
		poller := &upstreamPoller{
			listServers: p.Servers(key.upstream), path: target, newReader: newReader, gauges: gauges, derivations: p.Derivations,
		}
		j.Poll = poller.run
		return j
	}
	j.Poll = func(ctx context.Context, s Schedule) {
		s.InitialDelay = s.Interval // After a reload, a difference still spans a full interval.
		for _, g := range gauges {
			s.InitialDelay = min(s.InitialDelay, g.feed.getTimeUntilNextRead(s.Interval))
		}
		r := newReader(target, "")
		defer r.Close()
		Poll(ctx, s, r.Read, func(samples []Sample) {
			p.Derivations.Batch(func() {
				for i, g := range gauges {
					g.feed.Put(samples[i])
				}
			})
		})
	}
	return j
}

// newReader returns a reader for gauges. An HTTP reader dials address, or target's host if address is empty.
func (key pollTarget) newReader(target url.URL, address string, gauges []plannedGauge) reader {
	configs, keys := make([]*config.Gauge, len(gauges)), make([]*RedisKeys, len(gauges))
	for i, g := range gauges {
		configs[i], keys[i] = g.cfg, g.keys
	}
	switch key.protocol {
	case "redis":
		return &redisReader{client: configs[0].Redis.NewClient(), gauges: keys}
	case "system":
		return newSystemReader(configs)
	}
	options := key.access.NewClientOptions()
	options.Address = address
	client := httpclient.NewClient(options)
	switch key.protocol {
	case "actuator":
		return &actuatorReader{Actuator{Client: client, Base: target, listGroup: &key.access.listGroup, address: address}, configs}
	case "jolokia":
		return &jolokiaReader{client, target.String(), configs}
	}
	return newEndpoint(client, target.String(), configs)
}
