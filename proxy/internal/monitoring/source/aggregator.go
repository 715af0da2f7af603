package source

import (
	"slices"
	"sync"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
)

// An Aggregator combines the latest samples that several senders push into one gauge. Each
// sender's samples are transformed separately, so that a counter's rate does not jump when
// a sender joins, leaves or restarts. It is safe for concurrent use.
type Aggregator struct {
	feed        *Feed
	aggregation string

	mu        sync.Mutex
	byName    map[string]*sender
	values    []float64 // Kept in order, which spares gauge.Combine a sort for each sample.
	newest    time.Time
	isUpdated bool // Since the last Publish.
}

type sender struct {
	transform transform
	sampledAt time.Time
	value     float64
	hasValue  bool // value is an element of Aggregator.values.
}

// NewAggregator returns an aggregator without senders. aggregation is as for gauge.Combine.
func NewAggregator(feed *Feed, aggregation string) *Aggregator {
	return &Aggregator{feed: feed, aggregation: aggregation, byName: map[string]*sender{}}
}

// Put records the named sender's latest sample. It is idempotent.
func (a *Aggregator) Put(name string, sample float64, at time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	entry := a.byName[name]
	if entry == nil {
		entry = &sender{transform: transform{kind: a.feed.transform.kind}}
		a.byName[name] = entry
	}
	value, ok := entry.transform.apply(sample, at)
	if ok && (at.After(entry.sampledAt) || value != entry.value) {
		if !entry.hasValue || value != entry.value {
			a.removeValue(entry)
			index, _ := slices.BinarySearch(a.values, value)
			a.values = slices.Insert(a.values, index, value)
		}
		entry.value, entry.hasValue = value, true
		a.isUpdated = true
		if at.After(a.newest) {
			a.newest = at
		}
	}
	entry.sampledAt = at
}

func (a *Aggregator) removeValue(entry *sender) {
	if entry.hasValue {
		index, _ := slices.BinarySearch(a.values, entry.value)
		a.values = slices.Delete(a.values, index, index+1)
		a.isUpdated = true
	}
}

// Retain removes the senders for which keep returns false.
func (a *Aggregator) Retain(keep func(name string, sampledAt time.Time) bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for name, entry := range a.byName {
		if !keep(name, entry.sampledAt) {
			a.removeValue(entry)
			delete(a.byName, name)
		}
	}
}

// Fits reports whether the named sender is known, or can be added without exceeding limit senders.
func (a *Aggregator) Fits(name string, limit int) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.byName) < limit || a.byName[name] != nil
}

// Publish writes the aggregate to the gauge if it was updated, with the time of the newest
// sample. Without senders it writes nothing, so the gauge goes stale.
func (a *Aggregator) Publish() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.isUpdated || len(a.values) == 0 {
		return
	}
	a.isUpdated = false
	if value := gauge.Combine(a.aggregation, a.values); !gauge.IsFinite(value) {
		a.feed.Fail(gauge.ErrNotFinite)
	} else {
		a.feed.setCombined(value, a.newest)
	}
}
