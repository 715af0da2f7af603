package host

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

// failureEventInterval is the minimum interval between two plugin.failed events of one module.
const failureEventInterval = 10 * time.Second

func (p *Plugin) recordFailure(env *Env, err error) {
	p.stats.failures.Add(1)
	if shouldEmit := p.failures.record(env.Module.Digest, err); shouldEmit {
		message := fmt.Sprintf("Plugin %s failed: %v.", p.name, FormatError(err))
		p.events.Record(event.Event{Kind: event.PluginFailed, Subject: p.name, Message: message})
	}
	p.rollBackIfFailing(env.Module)
}

// LastFailure describes a plugin's latest failure, for operators only.
type LastFailure struct {
	Time   time.Time `json:"time"`
	SHA256 string    `json:"sha256"` // The digest of the module that failed.
	Error  string    `json:"error"`
	Trace  string    `json:"trace,omitempty"`
}

// A failureTracker stores the latest failure and rate-limits failure events.
type failureTracker struct {
	mu          sync.Mutex
	last        *LastFailure
	lastEventAt time.Time
}

// record stores err as the latest failure and reports whether the caller should emit an event.
func (i *failureTracker) record(digest string, err error) (shouldEmit bool) {
	last := &LastFailure{Time: time.Now().UTC(), SHA256: digest, Error: FormatError(err)}
	if failure, ok := errors.AsType[*TrapError](err); ok {
		last.Trace = failure.Trace
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	shouldEmit = i.last == nil || i.last.SHA256 != digest || time.Since(i.lastEventAt) >= failureEventInterval
	if shouldEmit {
		i.lastEventAt = time.Now()
	}
	i.last = last
	return shouldEmit
}

func (i *failureTracker) latest() *LastFailure {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.last
}
