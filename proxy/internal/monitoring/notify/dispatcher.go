package notify

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

// A Dispatcher routes a node's events to its notifiers.
type Dispatcher struct {
	node      string
	startedAt time.Time // Earlier events with this node's name are from a previous process.

	mu        sync.Mutex
	notifiers []*Notifier
	lookups   Lookups
	ongoing   map[conditionKey]event.Event // This node's conditions, each with its latest event.
	rechecks  map[conditionKey]*time.Timer // See scheduleRecheck.
}

// Lookups are a Dispatcher's queries to its node. The first two are needed because
// no event ends the condition of a subject that has been removed.
type Lookups struct {
	// HasSubject reports whether the new configuration keeps the subject of a
	// condition, given the kind that began it. Only Configure calls it.
	HasSubject func(kind event.Kind, subject string) bool
	// HasServer reports whether an upstream has the server now.
	HasServer func(upstream, address string) bool
	// GetLiveEvents returns the events of the cluster's running processes, oldest first.
	GetLiveEvents func() []event.Event
}

// NewDispatcher returns a dispatcher without notifiers for the named node.
func NewDispatcher(node string) *Dispatcher {
	return &Dispatcher{
		node: node, startedAt: time.Now(), ongoing: map[conditionKey]event.Event{}, rechecks: map[conditionKey]*time.Timer{},
	}
}

// Configure replaces the notifiers, and forgets the conditions of subjects that were removed.
func (d *Dispatcher) Configure(notifiers []*Notifier, lookups Lookups) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.notifiers, d.lookups = notifiers, lookups
	maps.DeleteFunc(d.ongoing, func(key conditionKey, _ event.Event) bool { return !lookups.HasSubject(key.Start, key.subject) })
}

// Dispatch runs until ctx ends or a channel is closed. clusterEvents has the deduplicated
// events that this node sends on behalf of the cluster. Alertmanager gets conditions from
// journal instead: each node fires, resends and resolves its own, so that one node's
// recovery does not resolve another's alert.
func (d *Dispatcher) Dispatch(ctx context.Context, clusterEvents, journal <-chan event.Event) {
	resendTicker := time.NewTicker(resendInterval)
	defer resendTicker.Stop()
	for isOpen := true; isOpen; {
		var e event.Event
		select {
		case <-ctx.Done():
			return
		case e, isOpen = <-clusterEvents:
			if isOpen {
				d.dispatchClusterEvent(e)
			}
		case e, isOpen = <-journal:
			d.trackLocalCondition(e)
		case <-resendTicker.C:
			d.resendOngoing()
		}
	}
}

func (d *Dispatcher) dispatchClusterEvent(e event.Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if key, isCondition := getConditionKey(e); isCondition {
		d.offerExceptToAlertmanager(e)
		d.scheduleRecheck(key, e)
		return
	}
	for _, n := range d.notifiers {
		n.Offer(e)
	}
}

func (d *Dispatcher) offerExceptToAlertmanager(e event.Event) {
	for _, n := range d.notifiers {
		if !n.Status().isAlertmanager() {
			n.Offer(e)
		}
	}
}

// trackLocalCondition records a change of one of this node's conditions, and sends it to Alertmanager.
func (d *Dispatcher) trackLocalCondition(e event.Event) {
	key, isCondition := getConditionKey(e)
	if !isCondition || e.Node != d.node || e.Time.Before(d.startedAt) {
		return
	}
	updates := []event.Event{e}
	d.mu.Lock()
	defer d.mu.Unlock()
	// Each threshold is a separate alert. The previous one is resolved last, so that one is always firing.
	if previous, found := d.ongoing[key]; found && previous.Details["rung"] != e.Details["rung"] {
		previous.Kind, previous.Time, previous.Message = key.End, e.Time, e.Message
		updates = append(updates, previous)
	}
	if e.Kind == key.End {
		delete(d.ongoing, key)
	} else {
		d.ongoing[key] = e
	}
	for _, n := range d.notifiers {
		if n.Status().isAlertmanager() {
			for _, update := range updates {
				n.Offer(update)
			}
		}
	}
}

// resendOngoing sends this node's ongoing conditions to Alertmanager again, before they expire there.
func (d *Dispatcher) resendOngoing() {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.ongoing, func(key conditionKey, _ event.Event) bool {
		return key.server != "" && !d.lookups.HasServer(key.subject, key.server)
	})
	for _, n := range d.notifiers {
		if s := n.Status(); s.isAlertmanager() && s.Queued == 0 { // Resends must not evict new events.
			for _, e := range d.ongoing {
				n.Offer(e)
			}
		}
	}
}

// A conditionKey identifies a condition of one subject.
type conditionKey struct {
	event.Condition
	subject string
	server  string // Empty unless subject is the upstream of a server that is down.
}

// getConditionKey returns the condition that e starts, updates or ends, if there is one.
func getConditionKey(e event.Event) (key conditionKey, isCondition bool) {
	condition := e.Kind.GetDefinition().Condition
	server, _ := e.Details["server"].(string)
	return conditionKey{condition, e.Subject, server}, condition != event.Condition{}
}
