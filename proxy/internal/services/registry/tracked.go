package registry

import (
	"strings"
	"sync"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
)

// A trackedInstance is an instance with this node's reconciliation state. Registry.mu guards it.
type trackedInstance struct {
	nextReconcileAt time.Time // A change of its record causes an earlier reconciliation.
	lastPass        int       // The latest pass that reconciled it.
	isUnverified    bool      // It is UNKNOWN because the store is unreachable or recovering.

	Instance
	key             recordKey
	recordTimestamp time.Time // Of the record that Instance was built from.
	reportedStatus  Status    // The status of its latest transition.
	transitionTime  time.Time // Of that transition. It is equal on all nodes, and determines the event's ID.
}

// A recordKey identifies an instance's record: the kind selects the table, and name is the key in it.
type recordKey struct{ kind, name string }

func (k recordKey) getInstanceID() string {
	if k.kind == KindNode {
		return deriveNodeID(k.name)
	}
	return k.name
}

// A dirtyKeySet holds the records that have changed since the latest reconcile pass.
type dirtyKeySet struct {
	mu   sync.Mutex
	keys map[recordKey]struct{}
}

// newChangeHandler returns an OnChange callback that adds the keys of one kind to s.
func newChangeHandler[T any](s *dirtyKeySet, kind string) func([]store.Entry[T]) {
	return func(entries []store.Entry[T]) {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, e := range entries {
			s.keys[recordKey{kind, e.Key}] = struct{}{}
		}
	}
}

func (s *dirtyKeySet) takeAll() (keys map[recordKey]struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	keys, s.keys = s.keys, map[recordKey]struct{}{}
	return keys
}

// trackInstance gets or creates key's instance, and marks it as reconciled now. The caller holds mu.
func (r *Registry) trackInstance(key recordKey, now time.Time) *trackedInstance {
	t := r.instances[key.getInstanceID()]
	if t == nil {
		t = &trackedInstance{key: key, reportedStatus: Unknown}
		r.instances[key.getInstanceID()] = t
	}
	t.lastPass, t.nextReconcileAt = r.passNumber, now.Add(maxReconcileAge)
	return t
}

// untrackInstance removes the instance of a deleted record, and queues its event. The caller holds mu.
func (r *Registry) untrackInstance(key recordKey) {
	if t := r.instances[key.getInstanceID()]; t != nil {
		delete(r.instances, t.ID)
		r.removeFromApplication(t)
		r.throttler.pending = append(r.throttler.pending, transition{t, t.reportedStatus, statusRemoved})
	}
}

// replaceInstance sets t's instance from the record with timestamp, and updates byApplication. The caller holds mu.
func (r *Registry) replaceInstance(t *trackedInstance, instance Instance, timestamp time.Time) {
	if t.Application != instance.Application {
		r.removeFromApplication(t)
		name := strings.ToLower(instance.Application)
		if r.byApplication[name] == nil {
			r.byApplication[name] = map[string]*trackedInstance{}
		}
		r.byApplication[name][instance.ID] = t
	}
	t.Instance, t.recordTimestamp = instance, timestamp
}

func (r *Registry) removeFromApplication(t *trackedInstance) {
	if instances := r.getInstancesOf(t.Application); instances[t.ID] != nil {
		r.lastRemovalPass = r.passNumber
		delete(instances, t.ID)
		if len(instances) == 0 {
			delete(r.byApplication, strings.ToLower(t.Application))
		}
	}
}

// getInstancesOf returns an application's instances by ID, ignoring the name's case. The caller holds mu.
func (r *Registry) getInstancesOf(application string) map[string]*trackedInstance {
	return r.byApplication[strings.ToLower(application)]
}
