// Package registry tracks service instances, which either send heartbeats or register
// to be polled, and derives statuses, events, upstream servers and gauges from them.
// It lists the nodes that package membership finds as instances too.
package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/cluster/membership"
	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
	"github.com/tidegate/tidegate/proxy/internal/platform/periodic"
	"github.com/tidegate/tidegate/proxy/internal/platform/taskgroup"
)

const (
	// ReconcileInterval is the time between updates of the instances' statuses.
	ReconcileInterval = 200 * time.Millisecond
	// maxTableRecords leaves space for tombstones beside the maximum max_instances.
	maxTableRecords = 200_000

	recordTTL, tombstoneTTL = membership.RecordTTL, membership.TombstoneTTL
)

// ErrFull is returned for a new instance that would exceed max_instances.
var ErrFull = errors.New("the registry is full; raise [registry] max_instances")

// A Registry is one node's view of all instances. It is safe for concurrent use.
type Registry struct {
	node      string
	journal   *event.Journal
	createdAt time.Time
	settings  atomic.Pointer[settings]

	membership    *membership.Membership
	heartbeats    *store.Replica[Heartbeat]
	registrations *store.Replica[Registration]
	pollResults   *store.Replica[pollResult]
	dirtyKeys     dirtyKeySet

	admissionMu   sync.Mutex // Makes the max_instances check and the insertion atomic. Locked after mu.
	admittedCount int

	mu              sync.Mutex
	instances       map[string]*trackedInstance            // By ID.
	byApplication   map[string]map[string]*trackedInstance // By lowercase application name, then by ID.
	passNumber      int                                    // Counts the calls of reconcile.
	lastRemovalPass int                                    // The latest pass that removed an instance from an application.
	isSynced        bool                                   // Every table was connected in the latest pass.
	throttler       eventThrottler
}

type settings struct {
	config.Registry
	allowlist Allowlist
	client    *http.Client
}

// New returns a registry. Call Configure before any other method.
func New(clusterStore store.Store, node string, journal *event.Journal) *Registry {
	r := &Registry{
		node: node, journal: journal, createdAt: time.Now(), dirtyKeys: dirtyKeySet{keys: map[recordKey]struct{}{}},
		instances: map[string]*trackedInstance{}, byApplication: map[string]map[string]*trackedInstance{},
	}
	r.membership = membership.New(clusterStore, node, journal, newChangeHandler[membership.Report](&r.dirtyKeys, KindNode))
	r.heartbeats = newTable(clusterStore, "instances", ReconcileInterval, newChangeHandler[Heartbeat](&r.dirtyKeys, KindHeartbeat))
	r.registrations = newTable(clusterStore, "registrations", time.Second, newChangeHandler[Registration](&r.dirtyKeys, KindRegistration))
	r.pollResults = newTable(clusterStore, "health", time.Second, newChangeHandler[pollResult](&r.dirtyKeys, KindRegistration))
	return r
}

func newTable[T any](s store.Store, name string, pollInterval time.Duration, onChange func([]store.Entry[T])) *store.Replica[T] {
	return store.NewReplica(s, store.ReplicaOptions[T]{
		Name: name, MaxRecords: maxTableRecords, PollInterval: pollInterval, MinSyncInterval: ReconcileInterval / 2, OnChange: onChange,
	})
}

// Configure applies the [registry] section.
func (r *Registry) Configure(cfg config.Registry) {
	allowlist := Allowlist(cfg.Allow)
	if old := r.settings.Swap(&settings{cfg, allowlist, allowlist.newHTTPClient(cfg.NewTLSClient(nil))}); old != nil {
		old.client.CloseIdleConnections()
	}
	r.mu.Lock()
	for _, t := range r.instances {
		t.nextReconcileAt = time.Time{} // It may depend on evict_after.
	}
	r.mu.Unlock()
	r.reconcile()
}

// TrySync reads the cluster's tables once, if the store is reachable.
func (r *Registry) TrySync(ctx context.Context) {
	taskgroup.RunAll(ctx, r.membership.TrySync, r.heartbeats.TrySync, r.registrations.TrySync, r.pollResults.TrySync)
}

// Membership returns this node's membership, which Run and TrySync keep synchronized.
func (r *Registry) Membership() *membership.Membership { return r.membership }

// SyncStatus returns the state of this node's connection to the store.
func (r *Registry) SyncStatus() store.SyncStatus { return r.membership.Reports().SyncStatus() }

// Client returns the client for all requests to instances. It enforces [registry] allow.
func (r *Registry) Client() *http.Client { return r.settings.Load().client }

// Run reconciles the instances and polls those that are assigned to this node. When ctx
// ends, the node leaves the cluster.
func (r *Registry) Run(ctx context.Context) {
	syncCtx, stopSync := context.WithCancel(context.WithoutCancel(ctx)) // Outlives ctx, to flush the last writes.
	taskgroup.RunAll(syncCtx, r.membership.Run, r.heartbeats.Run, r.registrations.Run, r.pollResults.Run, func(context.Context) {
		defer stopSync()
		p := &poller{Registry: r, semaphore: make(chan struct{}, maxConcurrentPolls), states: map[string]*pollState{}}
		periodic.RunImmediately(ctx, ReconcileInterval, func() {
			r.reconcile()
			p.startDuePolls(ctx)
		})
		p.running.Wait()
		r.membership.Leave()
		r.Client().CloseIdleConnections()
	})
}

// admitInstance calls write with the current item of id in table, or the zero value for a
// new instance. It returns ErrFull instead if a new instance would exceed max_instances.
func admitInstance[T any](r *Registry, table *store.Replica[T], id string, write func(previous T)) error {
	r.admissionMu.Lock()
	defer r.admissionMu.Unlock()
	previous, exists := table.Get(id)
	if !exists {
		if maxInstances := r.settings.Load().MaxInstances; r.admittedCount >= maxInstances {
			return fmt.Errorf("%w (%d)", ErrFull, maxInstances)
		}
		r.admittedCount++
	}
	write(previous.Item)
	return nil
}
