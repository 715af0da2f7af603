package source

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
)

var errNoServers = errors.New("the upstream has no servers")

// A Server identifies one server of an upstream.
type Server struct {
	Origin  string // As configured, such as "https://shop.internal:8443".
	Address string // As dialled, such as "10.0.0.7:8443".
}

// An upstreamPoller polls one path on every server of an upstream, and aggregates the
// results. Each server has its own goroutine, so one that hangs delays no other.
type upstreamPoller struct {
	listServers func() []Server
	path        url.URL
	newReader   func(target url.URL, address string) reader
	gauges      []plannedGauge
	derivations *Derivations
	wakeCh      chan struct{}

	mu         sync.Mutex
	pollers    map[Server]*serverPoller
	startedAt  time.Time
	interval   time.Duration
	isUpdated  []bool // Per gauge: a server's value has changed since the last publish.
	isWarmedUp []bool // Per gauge: every server has responded once, or two intervals have passed.
}

type serverPoller struct {
	stop    context.CancelFunc
	values  []serverValue // Per gauge, as are samples.
	samples []Sample      // Of the latest read; nil until the first has ended.
}

func (p *upstreamPoller) run(ctx context.Context, s Schedule) {
	var polls sync.WaitGroup
	defer polls.Wait()
	p.pollers = map[Server]*serverPoller{}
	p.startedAt = time.Now()
	p.interval = s.Interval
	p.wakeCh = make(chan struct{}, 1)
	p.isUpdated, p.isWarmedUp = make([]bool, len(p.gauges)), make([]bool, len(p.gauges))
	if s.MaxReads > 0 {
		p.syncServers(ctx, s, &polls)
		polls.Wait()
		p.publish()
		return
	}
	polls.Go(func() { combineOnWake(ctx, p.wakeCh, p.publish) })
	runOnSchedule(ctx, Schedule{Interval: s.Interval}, func() { p.syncServers(ctx, s, &polls) })
}

// syncServers starts a poller for each new server, and stops those of removed servers.
func (p *upstreamPoller) syncServers(ctx context.Context, s Schedule, polls *sync.WaitGroup) {
	present := map[Server]bool{}
	for _, listed := range p.listServers() {
		present[listed] = true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for server, poller := range p.pollers {
		if !present[server] {
			poller.stop()
			delete(p.pollers, server)
		}
	}
	for server := range present {
		if p.pollers[server] == nil {
			p.pollers[server] = p.startPoller(ctx, s, server, polls)
		}
	}
	if len(present) == 0 {
		for _, g := range p.gauges {
			g.feed.Fail(errNoServers)
		}
	}
}

func (p *upstreamPoller) startPoller(ctx context.Context, s Schedule, server Server, polls *sync.WaitGroup) *serverPoller {
	poller := &serverPoller{values: make([]serverValue, len(p.gauges))}
	for i, g := range p.gauges {
		poller.values[i].transform.kind = g.cfg.Transform
	}
	target := p.path
	target.Scheme, target.Host, _ = strings.Cut(server.Origin, "://")
	ctx, poller.stop = context.WithCancel(ctx)
	polls.Go(func() {
		r := p.newReader(target, server.Address)
		defer r.Close()
		Poll(ctx, s, r.Read, func(samples []Sample) { p.recordSamples(poller, samples) })
	})
	return poller
}

func (p *upstreamPoller) recordSamples(poller *serverPoller, samples []Sample) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now, isFirstRead := time.Now(), poller.samples == nil
	poller.samples = samples
	for i, s := range samples {
		hasNewValue := false
		if s.Err == nil {
			hasNewValue = poller.values[i].update(s.Value, now)
		}
		p.isUpdated[i] = p.isUpdated[i] || hasNewValue || isFirstRead
	}
	signalWake(p.wakeCh)
}

// publish updates every gauge from the recorded samples.
func (p *upstreamPoller) publish() (serverCount int) {
	p.derivations.Batch(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		for i := range p.gauges {
			p.publishGauge(i, time.Now(), p.isUpdated[i])
		}
		clear(p.isUpdated)
		serverCount = len(p.pollers)
	})
	return serverCount
}

// publishGauge aggregates the servers' values for the gauge at index i. The caller holds p.mu.
func (p *upstreamPoller) publishGauge(i int, now time.Time, isUpdated bool) {
	g := p.gauges[i]
	since, values := now.Add(-g.cfg.StaleAfter), make([]float64, 0, len(p.pollers))
	var failureCount, pendingCount, noteCount int
	var lastErr error
	var serverNote string
	for _, s := range p.pollers {
		values = s.values[i].appendFresh(values, since)
		switch {
		case s.samples == nil || s.samples[i].Err == nil && s.values[i].sampledAt.IsZero():
			pendingCount++
		case s.samples[i].Err != nil:
			failureCount++
			lastErr = s.samples[i].Err
		case s.samples[i].Note != "":
			noteCount++
			serverNote = s.samples[i].Note
		}
	}
	note := ""
	switch {
	case failureCount > 0 && failureCount == len(p.pollers):
		g.feed.Fail(lastErr)
		isUpdated = false
	case failureCount > 0:
		note = fmt.Sprintf("%d of %d servers failed: %v", failureCount, len(p.pollers), lastErr)
	case noteCount == len(p.pollers):
		note = serverNote
	}
	g.feed.SetNote(note)
	// At startup, an aggregate of only the fastest servers would look like a drop in load.
	p.isWarmedUp[i] = p.isWarmedUp[i] || pendingCount == 0 || now.Sub(p.startedAt) > 2*p.interval
	if isUpdated && len(values) > 0 && p.isWarmedUp[i] {
		g.feed.setCombined(gauge.Combine(g.cfg.ServerCombine, values), now)
	}
}
