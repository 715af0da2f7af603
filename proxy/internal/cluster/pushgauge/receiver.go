// Package pushgauge replicates the gauge values that services push to any node.
package pushgauge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
	"github.com/tidegate/tidegate/proxy/internal/platform/periodic"
	"github.com/tidegate/tidegate/proxy/internal/platform/taskgroup"
)

// maxSenders bounds the senders with a fresh value, for each gauge.
const maxSenders = 5000

// ErrNotPushed is returned for a name that is not a gauge with source = "push".
var ErrNotPushed = errors.New(`not a gauge with source = "push"`)

// Senders combines the latest samples of several senders into one gauge. source.Aggregator implements it.
type Senders interface {
	Put(name string, sample float64, at time.Time)
	Retain(keep func(name string, sampledAt time.Time) bool)
	Fits(name string, limit int) bool
	Publish()
}

// A Gauge is the destination of the values pushed under one name.
type Gauge struct {
	Senders
	StaleAfter time.Duration
}

// A Receiver updates this node's gauges with the values pushed to any node.
type Receiver struct {
	table *store.Replica[pushedValue] // By "GAUGE/SENDER".

	mu     sync.Mutex
	gauges map[string]Gauge
}

type pushedValue struct {
	Value float64 `json:"value"`
}

// NewReceiver returns a receiver without gauges.
func NewReceiver(clusterStore store.Store) *Receiver {
	r := new(Receiver)
	r.table = store.NewReplica(clusterStore, store.ReplicaOptions[pushedValue]{
		Name: "pushes", PollInterval: time.Second, MinSyncInterval: 20 * time.Millisecond, OnChange: r.applyEntries,
	})
	return r
}

// Run applies the cluster's pushed values and drops stale senders, until ctx ends.
func (r *Receiver) Run(ctx context.Context) {
	const expiryInterval = 250 * time.Millisecond
	taskgroup.RunAll(ctx, r.table.Run, func(ctx context.Context) { periodic.Run(ctx, expiryInterval, r.dropStaleSenders) })
}

func (r *Receiver) dropStaleSenders() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, g := range r.gauges {
		cutoff := time.Now().Add(-g.StaleAfter)
		g.Retain(func(_ string, sampledAt time.Time) bool { return sampledAt.After(cutoff) })
		g.Publish()
	}
}

// TrySync reads the cluster's pushed values once, if the store is reachable.
func (r *Receiver) TrySync(ctx context.Context) { r.table.TrySync(ctx) }

// SetGauges replaces the gauges, by name, and applies the stored values to them.
func (r *Receiver) SetGauges(gauges map[string]Gauge) {
	r.mu.Lock()
	r.gauges = gauges
	r.mu.Unlock()
	r.applyEntries(slices.Collect(r.table.All))
}

// Push records sender's value for gauge. It is applied on this node before Push returns.
func (r *Receiver) Push(gauge, sender string, value float64) error {
	r.mu.Lock()
	g, exists := r.gauges[gauge]
	r.mu.Unlock()
	switch {
	case !exists:
		return ErrNotPushed
	case !g.Fits(sender, maxSenders):
		return fmt.Errorf("gauge %q already has the maximum of %d senders", gauge, maxSenders)
	}
	r.table.Set(gauge+"/"+sender, pushedValue{value}, g.StaleAfter)
	return nil
}

func (r *Receiver) applyEntries(entries []store.Entry[pushedValue]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	updatedGauges := map[string]bool{}
	for _, e := range entries {
		name, sender, _ := strings.Cut(e.Key, "/")
		latest, isLive := r.table.Get(e.Key) // A concurrent write may have superseded e.
		if g, ok := r.gauges[name]; ok && isLive && time.Since(latest.LocalTime) < g.StaleAfter {
			g.Put(sender, latest.Item.Value, latest.LocalTime)
			updatedGauges[name] = true
		}
	}
	for name := range updatedGauges {
		r.gauges[name].Publish()
	}
}
