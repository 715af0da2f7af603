package source

import (
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
)

// Derivations update the gauges that are computed from other gauges. Each is computed
// once per change, in topological order, so that a gate never sees a result that mixes
// the values of two polls.
type Derivations struct {
	all       []*derivation
	dirtyBits []atomic.Uint64 // One bit per element of all, so that a pass skips 64 clean ones at a time.
	isDirty   atomic.Bool     // Some bit may be set.
	mu        sync.Mutex      // Held to compute, and during Batch.
}

type derivation struct {
	inputs, outputs []*gauge.Gauge
	compute         func()
}

// Add registers compute to run whenever one of inputs is sampled or goes stale. compute may
// read inputs only with Value. Add must precede Start, and derivations must not form a cycle.
func (ds *Derivations) Add(inputs, outputs []*gauge.Gauge, compute func()) {
	ds.all = append(ds.all, &derivation{inputs: inputs, outputs: outputs, compute: compute})
}

// Batch calls publish, and defers all computation until it has returned.
func (ds *Derivations) Batch(publish func()) {
	if len(ds.all) == 0 {
		publish()
		return
	}
	ds.mu.Lock()
	publish()
	ds.mu.Unlock()
	ds.computeDirty()
}

// Start computes every derivation, and watches the inputs until stop is called.
func (ds *Derivations) Start() (stop func()) {
	ds.sortTopologically()
	ds.dirtyBits = make([]atomic.Uint64, len(ds.all)/wordBits+1)
	dependentsByInput := map[*gauge.Gauge][]int{}
	for i, d := range ds.all {
		ds.markDirty(i)
		for _, input := range d.inputs {
			dependentsByInput[input] = append(dependentsByInput[input], i)
		}
	}
	var stops []func()
	var background sync.WaitGroup
	ds.Batch(func() {
		for input, dependents := range dependentsByInput {
			stops = append(stops, input.Watch(func(r gauge.Reading) {
				ds.markDirty(dependents...)
				if r.Stale {
					background.Go(ds.computeDirty) // A computation may write the gauge whose lock this watcher holds.
				} else {
					ds.computeDirty()
				}
			}))
		}
	})
	return func() {
		for _, stop := range stops {
			stop()
		}
		background.Wait()
	}
}

const wordBits = 64

func (ds *Derivations) markDirty(indexes ...int) {
	for _, i := range indexes {
		ds.dirtyBits[i/wordBits].Or(1 << (i % wordBits))
	}
	ds.isDirty.Store(true)
}

// computeDirty runs the dirty derivations. It never blocks: the holder of ds.mu checks isDirty again after unlocking.
func (ds *Derivations) computeDirty() {
	for ds.isDirty.Load() && ds.mu.TryLock() {
		ds.isDirty.Store(false)
		for w := range ds.dirtyBits {
			// mask excludes the bits already visited, so that a constantly changing input cannot starve the others.
			for mask := ^uint64(0); ds.dirtyBits[w].Load()&mask != 0; {
				bit := bits.TrailingZeros64(ds.dirtyBits[w].Load() & mask)
				ds.dirtyBits[w].And(^(1 << bit))
				mask = ^uint64(1) << bit
				ds.all[w*wordBits+bit].compute()
			}
		}
		ds.mu.Unlock()
	}
}

// sortTopologically orders ds.all so that each derivation follows those that produce its inputs.
func (ds *Derivations) sortTopologically() {
	producers, visited := map[*gauge.Gauge]*derivation{}, map[*derivation]bool{nil: true}
	for _, d := range ds.all {
		for _, output := range d.outputs {
			producers[output] = d
		}
	}
	var sorted []*derivation
	var visit func(*derivation)
	visit = func(d *derivation) {
		if visited[d] {
			return
		}
		visited[d] = true
		for _, input := range d.inputs {
			visit(producers[input])
		}
		sorted = append(sorted, d)
	}
	for _, d := range ds.all {
		visit(d)
	}
	copy(ds.all, sorted)
}
