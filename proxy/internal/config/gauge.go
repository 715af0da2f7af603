package config

import (
	"time"

	"github.com/tidegate/tidegate/proxy/internal/platform/orca"
	"github.com/tidegate/tidegate/proxy/internal/platform/scrape"
)

// Gauge is a [gauge.NAME] table.
type Gauge struct {
	// Source is the kind of data source that provides the samples.
	Source string `toml:"source" required:"" enum:"json,prometheus,actuator,jolokia,text,redis,header,system,expr,push,instances"`
	// StaleAfter is the age at which a sample becomes stale. It is raised to at least three polling intervals.
	StaleAfter time.Duration `toml:"stale_after" default:"30s" min:"1ms"`
	// Metric is the metric to read: a Prometheus selector, an Actuator metric name, a system metric (memory, memory_free,
	// disk, disk_free or cpu), or a metric of an ORCA load report.
	Metric string `toml:"metric" only:"source=prometheus,actuator,system,header"`
	// Path is the path of the number in a JSON response or a JMX attribute, or a directory on the disk to measure.
	Path string `toml:"path" only:"source=json,jolokia,system"`

	Transforms
	Polling           `only:"source=json,prometheus,actuator,jolokia,text,redis,system"`
	ServerAggregation `only:"source=json,prometheus,actuator,jolokia,text,header"`
	HTTPSource        `only:"source=json,prometheus,actuator,jolokia,text"`
	ActuatorSource    `only:"source=actuator"`
	JolokiaSource     `only:"source=jolokia"`
	TextSource        `only:"source=text"`
	RedisSource       `only:"source=redis"`
	HeaderSource      `only:"source=header"`
	ExprSource        `only:"source=expr"`
	PushSource        `only:"source=push"`
	InstancesSource   `only:"source=instances"`

	// Series is the parsed Metric of a prometheus source.
	Series scrape.Selector `toml:"-"`
	// LoadMetric is the parsed Metric of a header source, or nil if the header is a plain number.
	LoadMetric *orca.Metric `toml:"-"`
}

func (g *Gauge) validate(s section) {
	g.StaleAfter = g.resolveDefaults(s, g.StaleAfter)
	upstream := s.cfg.Upstreams[g.Upstream]
	canProbe := g.IsPolled() && (upstream == nil || len(upstream.Servers) > 0) || g.Source == "expr" && g.Transform == ""
	s.declareGauge(s.name()).sampling = sampling{g.StaleAfter, s.Has("stale_after"), canProbe}
	if upstream != nil && g.IsPolled() && g.ClientTLS == (ClientTLS{}) {
		g.ClientTLS = upstream.ClientTLS
	}
	switch g.Source {
	case "json":
		s.requireKey("path", g.Path, `the path of a number in the JSON response, such as "queue.backlog", or "@this" for a bare number`)
	case "prometheus":
		g.checkPrometheus(s)
	case "actuator":
		g.checkActuator(s)
	case "system":
		g.checkSystem(s)
	case "header":
		g.checkHeader(s)
	}
}

// IsPolled reports whether the node polls the gauge's source, as opposed to receiving its samples.
func (g *Gauge) IsPolled() bool { return g.Interval > 0 }

// Identity returns a value that is deeply equal for two gauges that measure the same
// thing, regardless of timing, so that a reload can keep the gauge's samples.
func (g *Gauge) Identity() any {
	identity := *g
	identity.StaleAfter, identity.Polling = 0, Polling{}
	identity.Redis, identity.Expr = RedisURL{}, Expr{} // These contain functions, which are never deeply equal.
	return []any{identity, g.Redis.Reveal(), g.Expr.text}
}

// Transforms holds the keys that post-process a gauge's samples.
type Transforms struct {
	// Transform replaces each sample with its "difference" from the previous sample, or with a counter's "rate" per second.
	Transform string `toml:"transform" enum:"difference,rate"`
	// Smooth is the time constant of an exponential moving average, applied after `transform`. By default there is none.
	Smooth time.Duration `toml:"smooth"`
}

// Polling holds the keys of a source that is read periodically.
type Polling struct {
	// Interval is the polling interval. If it is not set, it is at most a third of `stale_after`.
	Interval time.Duration `toml:"every" default:"1s" min:"10ms" max:"24h"`
	// Timeout is the timeout of one poll. If it is not set, it is at most half of `stale_after`.
	Timeout time.Duration `toml:"timeout" default:"5s" min:"1ms"`
}

// resolveDefaults fits the defaults of Interval and Timeout to staleAfter, and returns
// staleAfter raised to at least minIntervals intervals.
func (p *Polling) resolveDefaults(s section, staleAfter time.Duration) time.Duration {
	const minIntervals = 3 // One failed poll must not make a gauge stale.
	if !s.Has("every") {
		p.Interval = min(p.Interval, max(staleAfter/minIntervals, 10*time.Millisecond))
	}
	staleAfter = max(staleAfter, minIntervals*p.Interval)
	if !s.Has("timeout") {
		p.Timeout = min(p.Timeout, staleAfter/2)
	}
	return staleAfter
}

// ServerAggregation holds the keys of a gauge that aggregates a value from each server of an upstream.
type ServerAggregation struct {
	// Upstream is the name of an upstream, each of whose servers provides a value.
	Upstream string `toml:"upstream"`
	// ServerCombine is the function that aggregates the fresh values of the upstream's servers.
	ServerCombine string `toml:"combine" default:"max" enum:"max,min,sum,mean"`
}

func (a *ServerAggregation) validate(s section) {
	if s.Has("upstream") {
		resolveReference(s, "upstream", "upstream", a.Upstream, s.cfg.Upstreams)
	} else if s.Has("combine") {
		s.Reject("combine", "applies only to the servers of an upstream; add upstream, or remove this key")
	}
}
