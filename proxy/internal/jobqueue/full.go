package jobqueue

import "time"

// fullClearDelay is how long a queue must go without a refusal for max_bytes to
// count as accepting again. It keeps a queue at its limit from flooding the journal.
const fullClearDelay = 10 * time.Second

// A fullDetector turns refusals for max_bytes into a state that events can report.
type fullDetector struct {
	err          error // bytesFull or nil.
	refusalCount uint64
	lastRefusal  time.Time
}

// update takes the node's total of refusals for max_bytes, and whether the queue
// now holds max_bytes or more.
func (d *fullDetector) update(refusalCount uint64, atLimit bool, now time.Time) {
	switch {
	case refusalCount != d.refusalCount:
		*d = fullDetector{bytesFull, refusalCount, now}
	case !atLimit && now.Sub(d.lastRefusal) >= fullClearDelay:
		d.err = nil
	}
}
