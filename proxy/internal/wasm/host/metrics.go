package host

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"unicode/utf8"
)

const (
	maxMetrics    = 256
	maxMetricName = 256 // In bytes.
)

// MetricKind is the type of a plugin-defined metric.
type MetricKind uint8

// A Counter only increases, a Level holds the last value recorded, and a Summary holds a count and a sum.
const (
	Counter MetricKind = iota
	Level
	Summary
)

// Metrics holds the metrics defined by any version of a gate's plugin. It is safe for concurrent use.
type Metrics struct {
	mu  sync.Mutex
	all atomic.Pointer[[]*Metric]
}

// A Metric is one plugin-defined metric.
type Metric struct {
	name  string
	kind  MetricKind
	bits  atomic.Uint64
	count atomic.Uint64
}

// Define returns the ID of the metric with this kind and name, creating it if necessary.
func (ms *Metrics) Define(kind MetricKind, name string) (int, error) {
	if kind > Summary || name == "" || len(name) > maxMetricName || !utf8.ValidString(name) {
		return 0, fmt.Errorf("invalid metric %.64q of kind %d: expected a kind from 0 to %d and a name of 1 to %d bytes of UTF-8",
			name, kind, Summary, maxMetricName)
	}
	ms.mu.Lock()
	defer ms.mu.Unlock()
	all := ms.list()
	if i := slices.IndexFunc(all, func(m *Metric) bool { return m.name == name && m.kind == kind }); i >= 0 {
		return i, nil
	}
	if len(all) == maxMetrics {
		return 0, fmt.Errorf("cannot define metric %q: the limit is %d metrics per plugin", name, maxMetrics)
	}
	all = append(all, &Metric{name: name, kind: kind})
	ms.all.Store(&all)
	return len(all) - 1, nil
}

func (ms *Metrics) list() []*Metric {
	if all := ms.all.Load(); all != nil {
		return *all
	}
	return nil
}

// Get returns the metric with an id from Define, or nil.
func (ms *Metrics) Get(id uint32) *Metric {
	if all := ms.list(); int(id) < len(all) {
		return all[id]
	}
	return nil
}

// NewDetachedMetric returns a Level that belongs to no Metrics, and so is never exported.
func NewDetachedMetric() *Metric { return &Metric{kind: Level} }

// Kind returns the metric's kind.
func (m *Metric) Kind() MetricKind { return m.kind }

// Value returns the metric's value; for a Summary, the sum.
func (m *Metric) Value() float64 { return math.Float64frombits(m.bits.Load()) }

// Record sets a Level, and adds to the other kinds.
func (m *Metric) Record(value float64) {
	if m.kind != Level {
		m.Add(value)
	} else if IsFinite(value) {
		m.bits.Store(math.Float64bits(value))
	}
}

// Add adds delta. It does nothing if that would decrease a Counter or make the value infinite or NaN.
func (m *Metric) Add(delta float64) {
	for {
		old := m.bits.Load()
		sum := math.Float64frombits(old) + delta
		if !IsFinite(sum) || m.kind == Counter && delta < 0 {
			return
		}
		if m.bits.CompareAndSwap(old, math.Float64bits(sum)) {
			break
		}
	}
	if m.kind == Summary {
		m.count.Add(1)
	}
}

// IsFinite reports whether x is neither infinite nor NaN.
func IsFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }
