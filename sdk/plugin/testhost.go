//go:build !wasm

package plugin

import (
	"cmp"
	"slices"
	"time"
)

// host simulates the node for a Test.
type host struct {
	Setup
	testConfig
	test        *Test
	cells       []string
	metrics     []testMetric
	shared      map[string]sharedValue
	buckets     map[bucketID]testBucket
	isFinishing bool
	before      TestRequest  // The unedited request, which the policy reads.
	after       *TestRequest // The caller's request, which receives the edits.
}

type testMetric struct {
	kind int32
	name string
}

type sharedValue struct {
	text      string
	count     int64
	expiresAt time.Duration
}

func (h *host) start(t *Test, setup Setup) {
	h.test, h.Setup, h.shared = t, setup, map[string]sharedValue{}
	h.buckets = map[bucketID]testBucket{}
	h.StartTime = cmp.Or(h.StartTime, time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC))
	h.testConfig = testConfig{values: map[string]any{}, children: map[string][]string{}, read: map[string]bool{}}
	h.add("", setup.Config)
}

func (h *host) gaugeCount() int32           { return int32(len(h.Gauges)) }
func (h *host) useGauge(name string) int32  { return h.findGaugeIndex("gauges", h.Gauges, name) }
func (h *host) useOutput(name string) int32 { return h.findGaugeIndex("publishes", h.Publishes, name) }

func (h *host) findGaugeIndex(key string, listed []string, name string) int32 {
	if name == "" && len(listed) == 1 {
		return 0
	}
	index := slices.Index(listed, name)
	if index < 0 {
		h.errorMessages = append(h.errorMessages, key+": the plugin needs "+cmp.Or(name, "exactly one"))
	}
	return int32(index)
}

func (h *host) useCell(name string) int32 { return indexOrAppend(&h.cells, name) }

func (h *host) defineMetric(kind int32, name string) int32 {
	return indexOrAppend(&h.metrics, testMetric{kind, name})
}

// indexOrAppend returns the index of item in list, appending it first if it is absent.
func indexOrAppend[T comparable](list *[]T, item T) int32 {
	if !slices.Contains(*list, item) {
		*list = append(*list, item)
	}
	return int32(slices.Index(*list, item))
}

func (h *host) getWallTime() time.Time      { return h.StartTime.Add(h.test.now - testStart) }
func (h *host) log(_ int32, message string) { h.test.Logs = append(h.test.Logs, message) }

func (h *host) publish(output int32, value float64) {
	if !h.test.guest.change.IsTick() {
		panic("plugin: only a tick may publish")
	}
	h.test.Published[h.Publishes[output]] = value
}

func (h *host) record(metric int32, value float64) {
	m := h.metrics[metric]
	if m.kind != kindLevel {
		value += h.test.Metrics[m.name]
	}
	h.test.Metrics[m.name] = value
}

func (h *host) lookupShared(key string) (sharedValue, bool) {
	if v, found := h.shared[key]; found && (v.expiresAt == 0 || h.test.now < v.expiresAt) {
		return v, true
	}
	return sharedValue{}, false
}

func (h *host) sharedGet(key string) (string, bool) {
	v, found := h.lookupShared(key)
	return v.text, found
}

func (h *host) sharedSet(key, value string, ttl int64) bool {
	v := sharedValue{text: value}
	if ttl > 0 {
		v.expiresAt = h.test.now + time.Duration(ttl)
	}
	h.shared[key] = v
	return true
}

func (h *host) sharedAdd(key string, delta, ttl int64) int64 {
	v, found := h.lookupShared(key)
	if delta == 0 {
		return v.count
	}
	if !found {
		h.sharedSet(key, "", ttl)
		v = h.shared[key]
	}
	v.count += delta
	h.shared[key] = v
	return v.count
}

func (h *host) sharedDelete(key string) { delete(h.shared, key) }
