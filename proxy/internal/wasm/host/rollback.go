package host

import (
	"fmt"
	"slices"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

const (
	// A rollback window closes after rollbackWindowDuration if the module has returned
	// minWindowVerdicts verdicts. Otherwise it is extended by rollbackWindowExtension.
	rollbackWindowDuration  = 5 * time.Minute
	rollbackWindowExtension = time.Minute
	minWindowVerdicts       = 20
	// Within its window, a module is rolled back after minRollbackFailures failures
	// if its failure share exceeds twice its fallback's plus failureMargin.
	minRollbackFailures = 5
	failureMargin       = 0.02
)

// A Fallback is a version that has worked, and so a target for a rollback.
type Fallback struct {
	Spec Spec
	// MaxFailureShare is the share of calls, from 0 to 1, that its successors may fail.
	MaxFailureShare float64
}

// A rollbackWindow is the period in which a module can be rolled back. It is immutable.
type rollbackWindow struct {
	digest   string
	until    time.Time
	baseline callCounts
	// fallbacks is newest first, and not empty. Only the last has completed a rollback
	// window, so a rollback to an earlier element reopens that element's window.
	fallbacks []Fallback
	// hasWorked is set if the module was a fallback before this window.
	hasWorked bool
}

func (t *rollbackWindow) isWithinFailureShare(calls callCounts) bool {
	return calls.failureShare() <= t.fallbacks[0].MaxFailureShare
}

// listWorkingVersions returns the fallbacks for a successor of the current version. The caller holds p.mu.
func (p *Plugin) listWorkingVersions() []Fallback {
	calls := p.stats.snapshot().since(p.baseline)
	share := calls.failureShare()
	// Twice a share above one third is capped at halfway to 1, so that it can be exceeded.
	current := Fallback{p.current.Load().spec, min(2*share, (1+share)/2) + failureMargin}
	switch window := p.rollbackWindow.Load(); {
	case window == nil:
		return []Fallback{current}
	case (window.hasWorked || calls.verdicts > 0) && window.isWithinFailureShare(calls):
		return []Fallback{current, window.fallbacks[len(window.fallbacks)-1]}
	default:
		return window.fallbacks
	}
}

// openRollbackWindow opens a window for the module with digest. If the module is
// one of fallbacks, only the older ones apply. The caller holds p.mu.
func (p *Plugin) openRollbackWindow(digest string, fallbacks []Fallback) {
	p.baseline = p.stats.snapshot()
	index := slices.IndexFunc(fallbacks, func(f Fallback) bool { return f.Spec.Module.Digest == digest })
	older := slices.Clone(fallbacks[index+1:]) // A copy, so that dropped modules can be collected.
	if len(older) == 0 {
		p.setRollbackWindow(nil)
		return
	}
	until := time.Now().Add(rollbackWindowDuration)
	p.setRollbackWindow(&rollbackWindow{digest: digest, until: until, baseline: p.baseline, fallbacks: older, hasWorked: index >= 0})
}

// setRollbackWindow replaces the window, which may be nil, and its timer. The caller holds p.mu.
func (p *Plugin) setRollbackWindow(window *rollbackWindow) {
	if p.rollbackTimer != nil {
		p.rollbackTimer.Stop()
		p.rollbackTimer = nil
	}
	p.rollbackWindow.Store(window)
	if window != nil {
		p.rollbackTimer = time.AfterFunc(time.Until(window.until), func() { p.closeOrExtendRollbackWindow(window) })
	}
}

func (p *Plugin) closeOrExtendRollbackWindow(window *rollbackWindow) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.rollbackWindow.Load() != window {
		return
	}
	calls := p.stats.snapshot().since(window.baseline)
	if calls.verdicts < minWindowVerdicts || !window.isWithinFailureShare(calls) {
		extended := *window
		extended.until = time.Now().Add(rollbackWindowExtension)
		p.setRollbackWindow(&extended)
		return
	}
	p.setRollbackWindow(nil)
	p.saveHistory()
}

// rollBackIfFailing starts a rollback if module is in its rollback window and fails too many calls.
func (p *Plugin) rollBackIfFailing(module *Module) {
	window := p.rollbackWindow.Load()
	if window == nil || window.digest != module.Digest {
		return
	}
	calls := p.stats.snapshot().since(window.baseline)
	isFailing := calls.failures >= minRollbackFailures && !window.isWithinFailureShare(calls)
	if isFailing && p.isRollingBack.CompareAndSwap(false, true) {
		go p.rollBack(window, calls) // The caller may hold a gauge's lock or be serving a request.
	}
}

func (p *Plugin) rollBack(window *rollbackWindow, calls callCounts) {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.isRollingBack.Store(false)
	if p.rollbackWindow.Load() != window {
		return
	}
	reason := fmt.Sprintf("failed %d of its %d calls", calls.failures, calls.verdicts+calls.failures)
	if isRestored := p.restoreFallback(p.current.Load().spec, window.fallbacks, reason); !isRestored {
		p.setRollbackWindow(nil)
	}
}

// restoreFallback runs the newest fallback that starts instead of rejected, and reports whether one did. The caller holds p.mu.
func (p *Plugin) restoreFallback(rejected Spec, fallbacks []Fallback, reason string) bool {
	for _, fallback := range fallbacks {
		if isStarted := p.restart(fallback.Spec); !isStarted {
			continue
		}
		digest := fallback.Spec.Module.Digest
		p.openRollbackWindow(digest, fallbacks)
		// After a second rollback in a row, the configured version is still the first one rejected.
		p.rejected.CompareAndSwap(nil, newRejection(rejected))
		p.saveHistory()
		p.events.Record(event.Event{
			Kind: event.PluginRolledBack, Subject: p.name,
			Details: map[string]any{"sha256": digest, "rejected_sha256": rejected.Module.Digest},
			Message: fmt.Sprintf("Plugin %s is back at version %.12s: %.12s %s.", p.name, digest, rejected.Module.Digest, reason),
		})
		return true
	}
	return false
}

// saveHistory persists what Resume needs. The caller holds p.mu.
func (p *Plugin) saveHistory() {
	p.archive.saveHistory(History{Fallbacks: p.listWorkingVersions(), Rejected: p.rejected.Load()})
}
