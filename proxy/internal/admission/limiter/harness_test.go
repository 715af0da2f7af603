package limiter

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/adaptive"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
	"github.com/tidegate/tidegate/proxy/internal/platform/concurrency"
)

// serviceTime is the latency of a healthy test service.
const serviceTime = 20 * time.Millisecond

func newTestSettings(limit concurrency.Limit) Settings {
	return Settings{
		Name: "shop", Limit: limit, MaxWait: 10 * time.Second,
		InFlightGauge: "upstream.shop.inflight", WaitingGauge: "upstream.shop.waiting",
	}
}

func newTestLimiter(limit concurrency.Limit) *Limiter {
	return New(newTestSettings(limit), event.NewJournal("test"))
}

// runWithLimiter runs test on a fake clock, and then ends any wait.
func runWithLimiter(t *testing.T, limit concurrency.Limit, test func(*testing.T, *Limiter)) {
	synctest.Test(t, func(t *testing.T) {
		l := newTestLimiter(limit)
		defer l.RefuseWaiters()
		test(t, l)
	})
}

func overrideLimit(t *testing.T, l *Limiter, limit concurrency.Limit) {
	apply, err := l.Override(Override{limit})
	require.NoError(t, err)
	apply()
}

func newExchange(path string) *exchange.Exchange {
	ex := exchange.New()
	ex.Route, ex.Method, ex.Path = "shop", []byte("GET"), []byte(path)
	return ex
}

// A testRequest is a call of Decide on a goroutine of its own.
type testRequest struct {
	*exchange.Exchange
	verdict exchange.Verdict
	done    chan struct{}
}

// startRequest returns once the request has its verdict or waits.
func startRequest(gate exchange.Gate, ex *exchange.Exchange) *testRequest {
	r := &testRequest{Exchange: ex, done: make(chan struct{})}
	go func() {
		defer close(r.done)
		r.verdict = gate.Decide(ex)
	}()
	synctest.Wait()
	return r
}

func startRequests(gate exchange.Gate, path string, count int) (requests []*testRequest) {
	for range count {
		requests = append(requests, startRequest(gate, newExchange(path)))
	}
	return requests
}

// getStates returns "admit", "shed" or "wait" for each request. No time passes.
func getStates(requests ...*testRequest) (states []string) {
	synctest.Wait()
	for _, r := range requests {
		select {
		case <-r.done:
			states = append(states, r.verdict.Action.String())
		default:
			states = append(states, "wait")
		}
	}
	return states
}

func (r *testRequest) waitForVerdict() exchange.Verdict {
	<-r.done
	return r.verdict
}

// serveRequest reports whether the request was admitted, in which case it has held
// its permit for latency.
func serveRequest(gate exchange.Gate, path string, latency time.Duration, outcome exchange.Outcome) bool {
	ex := newExchange(path)
	defer ex.Finish()
	if gate.Decide(ex).Action != exchange.Admit {
		return false
	}
	time.Sleep(latency)
	ex.ReleasePermit(outcome)
	return true
}

// serveInSequence sends count healthy requests, one at a time.
func serveInSequence(t *testing.T, l *Limiter, path string, count int) {
	for range count {
		require.True(t, serveRequest(l, path, serviceTime, exchange.Served))
	}
}

// stallEndpoint makes /hang stop responding while /fast is served, and returns the
// requests that hang.
func stallEndpoint(t *testing.T, l *Limiter) []*testRequest {
	serveInSequence(t, l, "/hang", 50)
	serveInSequence(t, l, "/fast", 50)
	hung := startRequests(l, "/hang", 8)
	serveInSequence(t, l, "/fast", 200)
	require.Equal(t, adaptive.Stalled, findEndpoint(t, l, "/hang").Phase)
	return hung
}

func findEndpoint(t *testing.T, l *Limiter, path string) EndpointStatus {
	endpoints := l.Status().Endpoints
	index := slices.IndexFunc(endpoints, func(e EndpointStatus) bool { return e.Name == "shop GET "+path })
	require.GreaterOrEqual(t, index, 0, "no endpoint %s in %v", path, endpoints)
	return endpoints[index]
}

// A testPeer is a client that can disconnect.
type testPeer struct {
	exchange.Peer
	mu     sync.Mutex // Held while onGone runs.
	onGone func()
}

func (p *testPeer) WatchDisconnect(onGone func()) (stop func()) {
	p.setCallback(onGone)
	return func() { p.setCallback(nil) }
}

func (p *testPeer) setCallback(onGone func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.onGone = onGone
}

func (p *testPeer) disconnect() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.onGone != nil {
		p.onGone()
		p.onGone = nil
	}
}
