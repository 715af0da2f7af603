package source

import (
	"context"
	"maps"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
	"github.com/tidegate/tidegate/proxy/internal/platform/orca"
)

const (
	// duplicateWindow is how long a server's repeats of the same value are ignored.
	duplicateWindow = 50 * time.Millisecond
	// minRateInterval is the minimum time over which a rate is computed.
	minRateInterval = 250 * time.Millisecond
)

// A Header reads a gauge from response headers or trailers, on the request path. A new
// value reaches the gauge before its response is forwarded. If another response holds mu,
// or there are 100 servers or more, Run publishes the value instead.
type Header struct {
	cfg    *config.Gauge
	feed   *Feed
	wakeCh chan struct{}

	parsers []headerParser // In order of preference.

	reports atomic.Pointer[map[string]*serverReport] // By server; copied on write.
	mu      sync.Mutex                               // Held to publish and to replace reports.
	values  []float64                                // Guarded by mu; reused so that publishing allocates nothing.
}

// A headerParser reads the gauge's value from the header or trailer with that name.
type headerParser struct {
	name  string
	parse func(text []byte) (float64, error)
}

// A serverReport is the latest value that one server sent.
type serverReport struct {
	bits       atomic.Uint64
	receivedAt atomic.Int64 // A monotime.Instant.
	isPending  atomic.Bool
	value      serverValue // Guarded by Header.mu.
}

// NewHeader returns a source that writes the gauge that cfg describes to feed.
func NewHeader(cfg *config.Gauge, feed *Feed) *Header {
	h := &Header{cfg: cfg, feed: feed, wakeCh: make(chan struct{}, 1), parsers: newHeaderParsers(cfg)}
	h.reports.Store(&map[string]*serverReport{})
	return h
}

func newHeaderParsers(cfg *config.Gauge) []headerParser {
	if cfg.LoadMetric == nil {
		return []headerParser{{cfg.Header, func(text []byte) (float64, error) { return gauge.ParseNumber(string(text)) }}}
	}
	parsers := []headerParser{{cfg.Header, cfg.LoadMetric.GetParser(cfg.Header)}}
	if strings.EqualFold(cfg.Header, orca.HeaderName) {
		parsers = append(parsers, headerParser{orca.BinaryHeaderName, cfg.LoadMetric.GetParser(orca.BinaryHeaderName)})
	}
	return parsers
}

// RemoveFrom deletes the headers or trailers that hold the gauge.
func (h *Header) RemoveFrom(headers *httpmsg.Headers) {
	for _, parser := range h.parsers {
		headers.Remove(parser.name)
	}
}

// Observe reads the headers or the trailers of a response of the named server.
func (h *Header) Observe(server string, headers httpmsg.Headers) {
	for _, parser := range h.parsers {
		if text, found := headers.Get(parser.name); found {
			h.recordSample(server, newSample(parser.parse(text)))
			return
		}
	}
}

func (h *Header) recordSample(server string, sample Sample) {
	if !gauge.IsFinite(sample.Value) {
		sample.Err = gauge.ErrNotFinite
	}
	if sample.Err != nil {
		if h.mu.TryLock() {
			h.feed.Fail(sample.Err)
			h.mu.Unlock()
		}
		return
	}
	isStored := h.storeValue(server, sample.Value)
	if !isStored {
		return
	}
	if getCombineInterval(len(*h.reports.Load())) == 0 && h.mu.TryLock() {
		h.publish()
		h.mu.Unlock()
	} else {
		signalWake(h.wakeCh)
	}
}

// Run publishes the values that responses did not publish themselves, until ctx ends.
func (h *Header) Run(ctx context.Context) {
	combineOnWake(ctx, h.wakeCh, func() int {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.publish()
		return len(*h.reports.Load())
	})
}

// storeValue stores value as pending, unless it is within duplicateWindow or minRateInterval. It reports whether it did.
func (h *Header) storeValue(server string, value float64) bool {
	r, now, bits := (*h.reports.Load())[server], int64(monotime.Now()), math.Float64bits(value)
	if r == nil {
		r = h.addServer(server, now)
	} else if age := time.Duration(now - r.receivedAt.Load()); h.cfg.Transform == "rate" && age < minRateInterval ||
		h.cfg.Transform == "" && age < duplicateWindow && bits == r.bits.Load() {
		return false
	}
	r.bits.Store(bits)
	r.receivedAt.Store(now)
	r.isPending.Store(true)
	return true
}

// addServer adds a report for server, and evicts those older than stale_after.
func (h *Header) addServer(server string, now int64) *serverReport {
	h.mu.Lock()
	defer h.mu.Unlock()
	reports := maps.Clone(*h.reports.Load())
	maps.DeleteFunc(reports, func(_ string, r *serverReport) bool { return time.Duration(now-r.receivedAt.Load()) > h.cfg.StaleAfter })
	if reports[server] == nil {
		reports[server] = &serverReport{value: serverValue{transform: transform{kind: h.cfg.Transform}}}
		reports[server].receivedAt.Store(now)
	}
	h.reports.Store(&reports)
	return reports[server]
}

// publish aggregates the servers' values, if any is pending. The caller holds h.mu.
func (h *Header) publish() {
	now, isUpdated := time.Now(), false
	since := now.Add(-h.cfg.StaleAfter)
	h.values = h.values[:0]
	for _, r := range *h.reports.Load() {
		if r.isPending.Load() && r.isPending.Swap(false) {
			hasNewValue := r.value.update(math.Float64frombits(r.bits.Load()), now)
			isUpdated = isUpdated || hasNewValue
		}
		h.values = r.value.appendFresh(h.values, since)
	}
	if isUpdated {
		h.feed.setCombined(gauge.Combine(h.cfg.ServerCombine, h.values), now)
	}
}

// A HeaderGroup is the header sources of one upstream.
type HeaderGroup []*Header

// ConsumeHeaders passes the response headers from server to every source, and then
// removes those that were read. Several sources may read the same header.
func (g HeaderGroup) ConsumeHeaders(server string, headers *httpmsg.Headers) {
	for _, h := range g {
		h.Observe(server, *headers)
	}
	for _, h := range g {
		h.RemoveFrom(headers)
	}
}
