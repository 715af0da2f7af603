package registry

import (
	"errors"
	"fmt"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/cluster/pushgauge"
)

// errIncomplete replaces a partial count or sum, which would look like a real decrease.
var errIncomplete = errors.New("instance statuses are unknown while Redis is unreachable or recovering")

// CountUpInstances returns how many of an application's instances are UP.
func (r *Registry) CountUpInstances(application string) (upCount int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	isComplete := r.isSynced
	for _, t := range r.getInstancesOf(application) {
		isComplete = isComplete && !t.isUnverified
		if t.Status == Up {
			upCount++
		}
	}
	if !isComplete {
		return 0, errIncomplete
	}
	return upCount, nil
}

// An Aggregate combines one metric of an application's UP instances into a gauge. It
// is not safe for concurrent use.
type Aggregate struct {
	registry            *Registry
	application, metric string
	senders             pushgauge.Senders // By instance ID.
	lastPass            int               // The latest reconcile pass that senders reflects.
}

// NewAggregate returns an aggregate that takes ownership of senders.
func (r *Registry) NewAggregate(application, metric string, senders pushgauge.Senders) *Aggregate {
	return &Aggregate{registry: r, application: application, metric: metric, senders: senders}
}

// Update publishes the gauge, or returns the reason why it has no value.
func (a *Aggregate) Update() error {
	err := a.updateSenders()
	if err == nil {
		a.senders.Publish()
	}
	return err
}

// updateSenders applies the changes of the instances since lastPass to senders.
func (a *Aggregate) updateSenders() error {
	r := a.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	instances, isComplete, hasValue := r.getInstancesOf(a.application), r.isSynced, false
	needsPruning := a.lastPass == 0 || r.lastRemovalPass > a.lastPass
	for id, t := range instances {
		isComplete = isComplete && !t.isUnverified
		hasChanged := t.lastPass > a.lastPass
		if hasValue && !hasChanged {
			continue
		}
		if value, ok := t.getMetric(a.metric); ok {
			hasValue = true
			a.senders.Put(id, value, t.LastSeen)
		} else if hasChanged {
			needsPruning = true
		}
	}
	if !isComplete { // Returning before pruning preserves the senders' baselines.
		return errIncomplete
	}
	a.lastPass = r.passNumber
	if needsPruning {
		a.senders.Retain(func(id string, _ time.Time) bool {
			_, ok := instances[id].getMetric(a.metric)
			return ok
		})
	}
	if !hasValue {
		return fmt.Errorf("no instance of %s that is UP reports %q", a.application, a.metric)
	}
	return nil
}

// getMetric returns the named metric if t is non-nil, is UP and reports it.
func (t *trackedInstance) getMetric(name string) (value float64, ok bool) {
	if t != nil && t.Status == Up {
		value, ok = t.Metrics[name]
	}
	return value, ok
}
