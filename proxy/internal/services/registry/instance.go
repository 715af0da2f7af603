package registry

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/cluster/membership"
)

// The values of Instance.Kind.
const (
	KindHeartbeat    = "heartbeat"
	KindRegistration = "registration"
	KindNode         = "node"
)

// An Instance is one running copy of an application, as the admin API returns it.
type Instance struct {
	ID          string              `json:"id"`
	Application string              `json:"application"`
	Instance    string              `json:"instance"`
	Kind        string              `json:"kind"`
	Status      Status              `json:"status"`
	Error       string              `json:"error,omitempty"` // The reason for Status.
	Host        string              `json:"host,omitempty"`
	Port        int                 `json:"port,omitempty"`
	Version     string              `json:"version,omitempty"`
	LastSeen    time.Time           `json:"seen"` // The latest heartbeat or registration.
	Interval    membership.Interval `json:"every,omitempty"`
	Metrics     map[string]float64  `json:"figures,omitempty"` // For a node, its fresh gauges.

	Registration *Registration    `json:"registration,omitempty"` // Masked.
	Node         *membership.Node `json:"node,omitempty"`

	scheme string
}

// An Application summarizes the instances with one application name.
type Application struct {
	Name          string `json:"name"`
	Status        Status `json:"status"`
	InstanceCount int    `json:"instances"`
	UpCount       int    `json:"up"`
}

// ListInstances reconciles and returns all instances, sorted by application and name.
func (r *Registry) ListInstances() []Instance {
	r.reconcile()
	r.mu.Lock()
	instances := make([]Instance, 0, len(r.instances))
	for _, t := range r.instances {
		instances = append(instances, t.Instance)
	}
	r.mu.Unlock()
	r.annotateNodes(instances)
	slices.SortFunc(instances, func(a, b Instance) int {
		return cmp.Or(cmp.Compare(a.Application, b.Application), cmp.Compare(a.Instance, b.Instance), cmp.Compare(a.ID, b.ID))
	})
	return instances
}

// GetInstance reconciles and returns the instance with id.
func (r *Registry) GetInstance(id string) (Instance, bool) {
	r.reconcile()
	r.mu.Lock()
	t, exists := r.instances[id]
	instance := cmp.Or(t, new(trackedInstance)).Instance
	r.mu.Unlock()
	if instance.Kind != KindNode {
		return instance, exists
	}
	nodes := r.ListNodes()
	r.annotateNodes(nodes)
	if index := slices.IndexFunc(nodes, func(n Instance) bool { return n.ID == id }); index >= 0 {
		return nodes[index], true
	}
	return Instance{}, false
}

// ListApplications reconciles and returns each application's combined status, sorted by name.
func (r *Registry) ListApplications() []Application {
	r.reconcile()
	r.mu.Lock()
	defer r.mu.Unlock()
	byName := map[string]Application{}
	for _, t := range r.instances {
		a := byName[t.Application]
		a.Name, a.Status = t.Application, a.Status.combine(t.Status)
		a.InstanceCount++
		if t.Status == Up {
			a.UpCount++
		}
		byName[a.Name] = a
	}
	applications := slices.AppendSeq([]Application{}, maps.Values(byName))
	slices.SortFunc(applications, func(a, b Application) int { return cmp.Compare(a.Name, b.Name) })
	return applications
}
