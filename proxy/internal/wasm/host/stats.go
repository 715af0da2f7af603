package host

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

const (
	// stripeCount is the number of verdict counters, each on its own cache lines, that instances are spread over.
	stripeCount = 64
	// An instance times its first initialTimedCalls decisions and then one in timingSampleInterval,
	// because two clock reads cost about as much as a decision.
	timingSampleInterval = 128
	initialTimedCalls    = 16
)

// callStats counts a gate's plugin calls across all versions. It is safe for concurrent use.
type callStats struct {
	verdicts [stripeCount]struct {
		byAction [exchange.Defer + 1]atomic.Uint64
		_        [104]byte // Padding against false sharing.
	}
	failures, undecided     atomic.Uint64
	timedCalls, nanoseconds atomic.Uint64
	latency                 prometheus.Histogram
}

func (a *callStats) countVerdicts(action exchange.Action) (n uint64) {
	for i := range a.verdicts {
		n += a.verdicts[i].byAction[action].Load()
	}
	return n
}

// callCounts is a snapshot of callStats, or the difference between two snapshots.
type callCounts struct{ verdicts, failures, undecided uint64 }

func (a *callStats) snapshot() callCounts {
	verdicts := a.countVerdicts(exchange.Admit) + a.countVerdicts(exchange.Shed) + a.countVerdicts(exchange.Defer)
	return callCounts{verdicts, a.failures.Load(), a.undecided.Load()}
}

func (t callCounts) since(earlier callCounts) callCounts {
	return callCounts{t.verdicts - earlier.verdicts, t.failures - earlier.failures, t.undecided - earlier.undecided}
}

// failureShare returns the fraction of calls that failed, including calls rejected by the circuit breaker.
func (t callCounts) failureShare() float64 {
	failed := max(t.failures, t.undecided)
	return float64(failed) / float64(max(t.verdicts+failed, 1))
}

// BeginDecision returns the current time if this decision is sampled for timing, and zero otherwise.
func (in *Instance) BeginDecision() monotime.Instant {
	in.decisionCount++
	if in.decisionCount%timingSampleInterval != 0 && in.decisionCount > initialTimedCalls {
		return 0
	}
	return monotime.Now()
}

// RecordDecision counts action, unless ex is a dry run. startedAt is the result of BeginDecision.
func (in *Instance) RecordDecision(ex *exchange.Exchange, action exchange.Action, startedAt monotime.Instant) {
	if ex.DryRun {
		return
	}
	a := &in.Env.plugin.stats
	a.verdicts[in.stripe].byAction[action].Add(1)
	if startedAt != 0 {
		a.observeLatency(monotime.Now().Sub(startedAt))
	}
}

func (a *callStats) observeLatency(elapsed time.Duration) {
	a.timedCalls.Add(1)
	a.nanoseconds.Add(uint64(elapsed))
	a.latency.Observe(elapsed.Seconds())
}
