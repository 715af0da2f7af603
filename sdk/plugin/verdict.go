package plugin

import (
	"math"
	"time"
)

// Action is the kind of a verdict.
type Action uint8

// The actions.
const (
	Admitted Action = iota
	Refused
	Deferred
)

// A Verdict is a policy's decision. The zero value admits.
type Verdict struct {
	// The compiler keeps structs of up to four words in registers. It copies larger
	// ones with memory.copy, which would cost more than the rest of a decision.
	reason    string
	threshold float64
	packed    uint64
}

// The bit fields of Verdict.packed. The frame uses the same layout, without the action.
const (
	statusMask  = 0xffff
	gaugeShift  = 16
	gaugeMask   = 0xff << gaugeShift
	actionShift = 24
	actionMask  = 0xff << actionShift
	retryShift  = 32 // Milliseconds.
)

// Admit passes the request to the next gate or the upstream.
func Admit() Verdict { return Verdict{} }

// Shed rejects the request. reason is a short constant string for operators; clients never see it.
func Shed(reason string) Verdict {
	return Verdict{reason: reason, packed: uint64(Refused) << actionShift}
}

// Defer stores the request as a job. The route must have a queue.
func Defer(reason string) Verdict {
	return Verdict{reason: reason, packed: uint64(Deferred) << actionShift}
}

// WithStatus returns the verdict with a status from 400 to 599, instead of 503.
func (v Verdict) WithStatus(status int) Verdict {
	v.packed = v.packed&^statusMask | min(uint64(status), statusMask)
	return v
}

// WithRetryAfter returns the verdict with wait as the minimum Retry-After delay.
func (v Verdict) WithRetryAfter(wait time.Duration) Verdict {
	v.packed = uint64(uint32(v.packed)) | uint64(min(max(wait/time.Millisecond, 0), math.MaxUint32))<<retryShift
	return v
}

// WithReason returns the verdict with a reason, such as why a gate has opened.
func (v Verdict) WithReason(reason string) Verdict {
	v.reason = reason
	return v
}

// Because returns the verdict with the gauge and the threshold that caused it, for the access log and the dashboard.
func (v Verdict) Because(g Gauge, threshold float64) Verdict {
	v.packed, v.threshold = v.packed&^gaugeMask|uint64(g.index+1)<<gaugeShift, threshold
	return v
}

// Action returns the verdict's action.
func (v Verdict) Action() Action { return Action(v.packed >> actionShift) }

// Status returns the status set by WithStatus, or zero.
func (v Verdict) Status() int { return int(v.packed & statusMask) }

// RetryAfter returns the delay set by WithRetryAfter, truncated to milliseconds.
func (v Verdict) RetryAfter() time.Duration {
	return time.Duration(v.packed>>retryShift) * time.Millisecond
}

// Reason returns the verdict's reason.
func (v Verdict) Reason() string { return v.reason }
