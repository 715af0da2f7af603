package limiter

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/adaptive"
	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/endpoint"
	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/quota"
	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/waitqueue"
)

const (
	// A full classifier evicts the endpoints that had fewer than minRetainedArrivals
	// requests in maxIdleTime seconds.
	maxIdleTime         = 60.0
	minRetainedArrivals = 10
	// maxCountedTenants bounds the tenants that a class counts between two reports.
	maxCountedTenants = 1024
)

// A class holds the requests of one endpoint. The limiter's mutex guards it.
type class struct {
	adaptive.Endpoint
	template endpoint.Template
	name     string
	key      uint32 // Identifies the template to other nodes.
	changes  []LimitChange

	queue      waitqueue.Queue[*permit]
	overload   waitqueue.OverloadDetector
	isQueued   bool // It is in Limiter.queued.
	lastExpiry float64

	permits waitqueue.List[*permit] // Those that are not stuck, oldest first.
	// lastSlowRelease is the latest release of a permit that was held longer than getStuckTime.
	lastSlowRelease float64

	usage          quota.Usage // Only its cumulative counts are kept.
	tenantArrivals map[quota.TenantArrivals]int
	recentArrivals int // Since the last pruning.
	lastArrival    float64
}

func (l *Limiter) addClass(template endpoint.Template) *class {
	name := template.String()
	c := &class{template: template, name: name, key: uint32(xxhash.Sum64String(name))}
	l.classes = append(l.classes, c)
	l.regulator.Add(&c.Endpoint)
	return c
}

// pruneClasses evicts idle classes from a full classifier, once in each maxIdleTime.
func (l *Limiter) pruneClasses(now float64) {
	if now-l.lastPrune < maxIdleTime {
		return
	}
	l.lastPrune = now
	if l.classifier.IsFull() {
		isUnused := func(c *class) bool {
			return len(c.template) > 0 && c.recentArrivals < minRetainedArrivals && c.InFlight == 0 && c.Group == nil &&
				!c.isQueued && c.lastArrival < now
		}
		l.classifier.RemoveFunc(isUnused)
		l.classes = slices.DeleteFunc(l.classes, isUnused)
		l.regulator.Endpoints = nil
		for _, c := range l.classes {
			l.regulator.Add(&c.Endpoint)
		}
	}
	for _, c := range l.classes {
		c.recentArrivals = 0
	}
}

func (c *class) recordArrival(now float64, level int) {
	c.RecordArrival()
	c.overload.RecordArrival()
	c.usage.Arrived[level]++
	c.recentArrivals++
	c.lastArrival = now
	c.Priority = level
}

// countTenant counts w's tenant for the cluster. It counts nothing before the first takeUsage.
func (c *class) countTenant(w *waitqueue.Waiter[*permit]) {
	key := quota.TenantArrivals{Level: w.Level, Tenant: w.Tenant}
	if _, isKnown := c.tenantArrivals[key]; isKnown || c.tenantArrivals != nil && len(c.tenantArrivals) < maxCountedTenants {
		c.tenantArrivals[key]++
	}
}

// takeUsage adds the class's usage to sum, and resets its tenants' counts.
func (c *class) takeUsage(sum *quota.Usage) {
	for level, waiting := range c.queue.CountByLevel() {
		sum.Waiting[level] += waiting
		sum.Arrived[level] += c.usage.Arrived[level]
	}
	sum.InUse += c.InFlight
	sum.Released += c.usage.Released
	sum.Refused += c.usage.Refused
	for tenant, count := range c.tenantArrivals {
		if len(sum.Tenants) < maxCountedTenants {
			tenant.Count = count
			sum.Tenants = append(sum.Tenants, tenant)
		}
	}
	clear(c.tenantArrivals)
	if c.tenantArrivals == nil {
		c.tenantArrivals = map[quota.TenantArrivals]int{}
	}
}
