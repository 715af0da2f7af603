// Package threadpool monitors services' thread and connection pools: it reads their
// statistics, publishes them as gauges and computes each pool's utilization.
package threadpool

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/source"
)

// A Pool publishes the statistics of one [pool.NAME] section. It is safe for concurrent use.
type Pool struct {
	name, kind string
	feeds      map[string]*source.Feed // By statistic.
	percent    *gauge.Gauge

	mu      sync.Mutex // Acquired after a gauge's lock.
	summary Stats
	members []Stats
}

// New returns a pool that writes each statistic to its entry in feeds. percent is the
// gauge of feeds[config.PoolPercent].
func New(name, kind string, feeds map[string]*source.Feed, percent *gauge.Gauge) *Pool {
	return &Pool{name: name, kind: kind, feeds: feeds, percent: percent}
}

// A poolID identifies one of a service's pools.
type poolID struct {
	name      string
	qualifier string // Distinguishes pools with equal names, so that none hides another.
}

func comparePoolIDs(a, b poolID) int {
	return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.qualifier, b.qualifier))
}

// A reading is the result of one poll: each pool's values by statistic, or an error.
type reading struct {
	pools map[poolID]map[string]float64
	err   error
}

func (r *reading) set(id poolID, stat string, value float64) {
	if r.pools == nil {
		r.pools = map[poolID]map[string]float64{}
	}
	if r.pools[id] == nil {
		r.pools[id] = map[string]float64{}
	}
	r.pools[id][stat] = value
}

var errNoMax = errors.New("the pool reports no maximum, so its utilization is unknown")

func (p *Pool) publish(r reading) {
	if r.err != nil {
		for _, feed := range p.feeds {
			feed.Put(source.Sample{Err: r.err})
		}
		return
	}
	summary, members := summarize(r.pools)
	p.mu.Lock()
	p.summary, p.members = summary, members
	p.mu.Unlock()
	values := summary.getValues()
	for stat, feed := range p.feeds {
		value, ok := values[stat]
		switch {
		case ok:
			feed.Set(value)
		case stat == config.PoolPercent || stat == config.PoolMax:
			feed.Fail(errNoMax)
		default:
			feed.Fail(fmt.Errorf("the source does not report the statistic %q", stat))
		}
	}
}

// Status is the API representation of a pool: the statistics of its most utilized member.
type Status struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	Stats
	Stale   bool    `json:"stale"`
	Error   string  `json:"error,omitempty"`
	Members []Stats `json:"members,omitempty"` // If the service has several pools.
}

// Status returns the latest statistics. While they are stale, State is Unknown.
func (p *Pool) Status() Status {
	percent := p.percent.Read()
	p.mu.Lock()
	defer p.mu.Unlock()
	s := Status{Name: p.name, Kind: p.kind, Stats: p.summary, Stale: percent.Stale, Error: percent.Error}
	if s.Stale {
		s.State = Unknown
	} else if len(p.members) > 1 {
		s.Members = p.members
	}
	return s
}

// Details returns the latest statistics for an alert's event. It is safe to call from a gauge watcher.
func (p *Pool) Details() (details map[string]any, summary string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	details = map[string]any{"pool": p.name, "status": p.summary.State}
	for stat, value := range p.summary.getValues() {
		details[stat] = value
	}
	if p.summary.Member != "" {
		details["member"] = p.summary.Member
	}
	return details, p.summary.String()
}

// Log writes one line with the pool's statistics.
func (p *Pool) Log(log *slog.Logger) {
	s := p.Status()
	attributes, values := []any{"pool", p.name, "status", s.State}, s.getValues()
	for _, stat := range statNames {
		if value, ok := values[stat]; ok && !s.Stale {
			attributes = append(attributes, stat, value)
		}
	}
	if s.Error != "" {
		attributes = append(attributes, "error", s.Error)
	}
	log.Info("pool status", attributes...)
}
