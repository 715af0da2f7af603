package config

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// Pool is a [pool.NAME] table.
type Pool struct {
	// Kind is the pool's implementation, or "gauges" to define the pool from your own gauges.
	Kind string `toml:"kind" required:"" enum:"tomcat,jetty,executor,hikari,dubbo,gauges"`
	// StaleAfter is the age at which the pool's metrics become stale. It is raised to at least three polling intervals.
	StaleAfter time.Duration `toml:"stale_after" default:"30s" min:"1ms"`
	// LogInterval is the interval at which the pool's metrics are written to the process log. By default they are not
	// logged.
	LogInterval time.Duration `toml:"log" min:"100ms"`

	PoolSource `only:"kind=tomcat,jetty,executor,hikari,dubbo"`
	PoolGauges `only:"kind=gauges"`
	Ladder
}

// PoolGaugeName returns the name of the gauge for one of a pool's metrics.
func PoolGaugeName(pool, metric string) string { return "pool." + pool + "." + metric }

// PoolAlertName returns the name of a pool's built-in alert.
func PoolAlertName(pool string) string { return "pool." + pool }

func (p *Pool) validate(s section) {
	p.StaleAfter = p.resolveDefaults(s, p.StaleAfter)
	if !s.Has("ladder") {
		p.Thresholds = []float64{50, 55, 60, 65, 70, 75, 80, 85, 90, 95, 100}
	}
	if _, exists := s.cfg.Alerts[PoolAlertName(s.name())]; exists {
		s.Reject("", "defines alert %q, which an [alert] table also defines; rename one of them", PoolAlertName(s.name()))
	}
	if p.Kind != "gauges" && s.IsValid("kind", "source") && p.Layout().Metrics == nil {
		sources := slices.Sorted(maps.Keys(poolLayouts[p.Kind]))
		s.Reject("source", "found %q; expected %s for a %s pool", p.Source, strings.Join(sources, " or "), p.Kind)
	}
	for _, metric := range p.MetricNames() {
		s.declareGauge(PoolGaugeName(s.name(), metric)).sampling = sampling{p.StaleAfter, s.Has("stale_after"), true}
	}
	s.deferUntilGaugesDeclared(func() {
		inputs := p.compile(s)
		for _, metric := range p.MetricNames() {
			s.declareGauge(PoolGaugeName(s.name(), metric), inputs...)
		}
	})
}

// Layout returns the metric names for the pool's kind and source.
func (p *Pool) Layout() PoolLayout { return poolLayouts[p.Kind][p.Source] }

// MetricNames returns the sorted metrics that the pool provides as gauges.
func (p *Pool) MetricNames() []string {
	metrics := slices.AppendSeq([]string{PoolPercent}, maps.Keys(p.Layout().Metrics))
	metrics = slices.DeleteFunc(metrics, func(metric string) bool { return metric == PoolQueueRemaining })
	return slices.Sorted(slices.Values(slices.AppendSeq(metrics, maps.Keys(p.Exprs()))))
}

// Identity returns a value that is deeply equal for two pools that read the same metrics.
func (p *Pool) Identity() any {
	source, exprs := p.PoolSource, map[string]string{}
	source.Polling = Polling{}
	for metric, expr := range p.Exprs() {
		exprs[metric] = expr.text
	}
	return []any{p.Kind, source, exprs}
}

// PoolSource holds the keys of a pool whose metrics are polled from a service.
type PoolSource struct {
	// Source is the protocol by which the metrics are read. For Dubbo, "status" parses the "Pool status:" string in any HTTP
	// response, and "console" reads it from the console on the RPC port.
	Source string `toml:"source" default:"actuator" enum:"actuator,prometheus,jolokia,status,console"`
	// URL is the Actuator base URL, the Prometheus endpoint, the Jolokia agent, the status page, or the console's
	// "host:port".
	URL URLOrPath `toml:"url" required:""`
	// Name selects one of the service's pools by name, or a Dubbo status by port or service key. The default is the most
	// saturated pool.
	Name string `toml:"name"`

	Polling
	HTTPAccess `only:"source=actuator,prometheus,jolokia,status"`
}

func (p *PoolSource) validate(s section) {
	if p.Source != "console" {
		p.URL.checkHTTP(s, false)
	} else if p.URL.Port() == "" {
		s.Reject("url", `found %q; expected a host and Dubbo RPC port, such as "127.0.0.1:20880"`, p.URL)
	}
}

// PoolGauges holds the keys of a pool with kind = "gauges".
type PoolGauges struct {
	// Active is the number of busy threads, as a gauge name or an expression.
	Active *Expr `toml:"active" required:""`
	// Max is the maximum number of threads, as a number, a gauge name or an expression.
	Max *Expr `toml:"max" required:""`
	// Core is the number of threads kept while idle, as a number, a gauge name or an expression.
	Core *Expr `toml:"core"`
	// Largest is the peak number of threads, as a number, a gauge name or an expression.
	Largest *Expr `toml:"largest"`
	// Queued is the number of waiting tasks, as a number, a gauge name or an expression.
	Queued *Expr `toml:"queued"`
	// Tasks is the total number of submitted tasks, as a number, a gauge name or an expression.
	Tasks *Expr `toml:"tasks"`
	// Completed is the total number of completed tasks, as a number, a gauge name or an expression.
	Completed *Expr `toml:"completed"`
}

// Exprs returns the configured expressions by metric name.
func (p *PoolGauges) Exprs() map[string]*Expr {
	all := map[string]*Expr{
		PoolActive: p.Active, PoolMax: p.Max, PoolCore: p.Core, PoolLargest: p.Largest,
		PoolQueued: p.Queued, PoolTasks: p.Tasks, PoolCompleted: p.Completed,
	}
	maps.DeleteFunc(all, func(_ string, e *Expr) bool { return e == nil })
	return all
}

// compile compiles the expressions and returns the distinct gauges that they refer to.
func (p *PoolGauges) compile(s section) (inputs []string) {
	for metric, expr := range p.Exprs() {
		isValid := expr.compile(s, metric)
		if isValid && metric == PoolActive && len(expr.Inputs) == 0 {
			s.Reject(metric, "found %q; expected an expression that refers to at least one gauge", expr.text)
		}
		inputs = append(inputs, expr.Inputs...)
	}
	slices.Sort(inputs)
	return slices.Compact(inputs)
}
