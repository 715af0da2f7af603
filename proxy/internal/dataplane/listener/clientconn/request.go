package clientconn

import "github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"

// A Step is what a Request needs next.
type Step uint8

const (
	// StepComplete asks for Complete: the request has been refused, has failed, has been
	// served, or gets a response from the proxy itself.
	StepComplete Step = iota
	// StepRun asks for Run on a goroutine that may block: to buffer the body, run a
	// filter, store a job or forward the request.
	StepRun
	// StepWait asks for Suspend: the request is queued for a permit.
	StepWait
)

// A Request is an exchange on its way through the pipeline. The protocol server calls
// Advance, then the method that the Step asks for, and repeats that until Complete. It
// may change goroutines between calls. Every method recovers from a panic, which fails
// only this request.
type Request interface {
	// Advance does all the work that cannot block: routing, counting, gates, and taking
	// or queueing for a permit. It neither reads the body nor writes the response.
	Advance() Step
	// Run executes a StepRun, or waits on the calling goroutine through a StepWait.
	Run()
	// Suspend leaves a waiting request without a goroutine. If it returns true, the
	// request belongs to waker, which may have been called already, and which must have
	// Advance called next. If it returns false the wait is over, and the caller calls Advance.
	Suspend(waker exchange.Waker) bool
	// Complete writes the proxy's own response, if any, and invalidates the request. It
	// blocks only if the ResponseWriter does. An error means that the response must be
	// aborted. The protocol server then finishes the exchange.
	Complete() error
}
