package exchange

// A Limiter is a gate that issues permits and may queue requests for one. Its Decide
// method waits on the calling goroutine.
type Limiter interface {
	Gate
	// Acquire is Decide without waiting. If it queues the request, it returns a Waiter
	// and the verdict is meaningless.
	Acquire(*Exchange) (Verdict, Waiter)
	// GetSaturation returns the permits in use plus the waiting requests, divided by the
	// limit that applies to the request's endpoint. It returns 0 if none applies.
	GetSaturation(*Exchange) float64
}

// A Waiter is a request in a limiter's wait queue. Its owner calls Suspend or Wait, and
// then Resume once the wait has ended. Both watch Exchange.Peer for a disconnect.
type Waiter interface {
	// Suspend has waker called once when the wait ends, possibly before Suspend returns.
	// It returns false, and never calls waker, if the wait has ended already.
	Suspend(ex *Exchange, waker Waker) bool
	// Wait blocks until the wait ends.
	Wait(*Exchange)
	// Resume invalidates the waiter and returns what Acquire would: the verdict, or
	// another Waiter if a second limiter has queued the request.
	Resume(*Exchange) (Verdict, Waiter)
}

// A Waker resumes a suspended request.
type Waker interface {
	// Wake hands the request to another goroutine. It runs under the limiter's lock, on
	// any goroutine, including inside a Peer's disconnect callback. It must not block, use
	// the request, or take a lock that is held during a call into a request or a permit.
	Wake()
}
