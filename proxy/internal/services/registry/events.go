package registry

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/cluster/eventlog"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

const (
	// maxEventsPerHour bounds the individual events of one bucket. A large deployment or
	// outage would otherwise evict all other events from the journal.
	maxEventsPerHour = 200
	// routineBucket counts the starts and stops of healthy instances, so that they cannot
	// suppress failures. Any other transition counts in its application's bucket.
	routineBucket = ""
	// statusRemoved is the pseudo-status of an instance that has left.
	statusRemoved Status = "gone"
)

// An eventThrottler limits the events for status transitions, and summarizes the excess
// once a minute. Its windows follow the wall clock, so that all nodes emit about the same events.
type eventThrottler struct {
	pending []transition // From the current reconcile pass.

	hour, minute     time.Time
	countsInHour     map[string]int     // By bucket.
	suppressedCounts map[summaryKey]int // In minute.
}

type transition struct {
	*trackedInstance
	from, to Status
}

// A summaryKey groups the suppressed transitions that one summary event covers.
type summaryKey struct {
	bucket string
	to     Status
}

// recordTransition queues an event if t.Status has changed. An instance's first status
// gets an event only if isRecent, which means that it began after this node started.
func (r *Registry) recordTransition(t *trackedInstance, transitionTime time.Time, isRecent bool) {
	if t.Status == t.reportedStatus {
		return
	}
	if isRecent || t.reportedStatus != Unknown {
		r.throttler.pending = append(r.throttler.pending, transition{t, t.reportedStatus, t.Status})
	}
	t.reportedStatus, t.transitionTime = t.Status, transitionTime
}

// emitEvents writes the pending transitions, and the summaries of a finished minute, to the journal.
func (r *Registry) emitEvents(now time.Time) {
	throttler := &r.throttler
	if minute := now.Truncate(time.Minute); !minute.Equal(throttler.minute) {
		for key, count := range throttler.suppressedCounts {
			r.journal.Merge(eventlog.WithSharedID(r.node, throttler.minute, key.buildEvent(count)))
		}
		throttler.minute, throttler.suppressedCounts = minute, map[summaryKey]int{}
	}
	if hour := now.Truncate(time.Hour); !hour.Equal(throttler.hour) {
		throttler.hour, throttler.countsInHour = hour, map[string]int{}
	}
	slices.SortFunc(throttler.pending, func(a, b transition) int {
		return cmp.Or(a.transitionTime.Compare(b.transitionTime), cmp.Compare(a.ID, b.ID))
	})
	for _, t := range throttler.pending {
		if bucket := t.getBucket(); t.Kind != KindNode {
			throttler.countsInHour[bucket]++
			if throttler.countsInHour[bucket] > maxEventsPerHour {
				throttler.suppressedCounts[summaryKey{bucket, t.to}]++
				continue
			}
		}
		r.journal.Merge(eventlog.WithSharedID(r.node, t.transitionTime, t.buildEvent()))
	}
	throttler.pending = nil
}

func (t transition) getBucket() string {
	if t.from == Unknown && t.to == Up || t.from == Up && t.to == statusRemoved {
		return routineBucket
	}
	return t.Application
}

func (t transition) buildEvent() event.Event {
	name, state := t.Instance.Instance, string(t.to)
	if t.to != statusRemoved && t.Error != "" {
		state += ": " + t.Error
	}
	e := newStatusEvent(t.from, t.to, map[string]any{"instance_id": t.ID, "application": t.Application, "instance": name})
	e.Subject, e.Message = t.Application+"/"+name, fmt.Sprintf("Instance %s of %s is %s.", name, t.Application, state)
	return e
}

func (k summaryKey) buildEvent(count int) event.Event {
	if k.bucket == routineBucket {
		e := newStatusEvent(Unknown, k.to, map[string]any{"count": count})
		e.Subject, e.Message = "*", fmt.Sprintf("Further instances that are %s: %d in a minute.", k.to, count)
		return e
	}
	e := newStatusEvent("", k.to, map[string]any{"count": count, "application": k.bucket})
	e.Subject, e.Message = k.bucket+"/*", fmt.Sprintf("Further instances of %s that are %s: %d in a minute.", k.bucket, k.to, count)
	return e
}

// newStatusEvent returns an event without subject and message. from is empty for a summary of mixed transitions.
func newStatusEvent(from, to Status, details map[string]any) event.Event {
	if to == statusRemoved {
		return event.Event{Kind: event.InstanceLeft, Details: details}
	}
	details["status"] = string(to)
	if from != "" {
		details["from"] = string(from)
	}
	return event.Event{Kind: event.InstanceStatus, Details: details}
}
