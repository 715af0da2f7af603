package exchange

// Outcome is how a permit ended, which determines what the limiter learns from it.
type Outcome uint8

const (
	// Served means that the service produced the whole response. The time for
	// which the permit was held is a latency sample.
	Served Outcome = iota
	// Failed means that the service responded with an error of its own, or could
	// not be reached. It is not throughput.
	Failed
	// Aborted means that the request ended without a response after its client
	// left or its timeout expired: the service closed the connection in reply to
	// our half-close, or the proxy reset the stream or stopped waiting. The
	// service may still be working. It is evidence of overload, never a completion.
	Aborted
	// Dropped means that the time says nothing about the service: the exchange
	// became a tunnel or an idle subscription, was paced by its client, or was
	// never forwarded.
	Dropped
)

// A Permit stands for one request's work in the service. Its methods may be
// called from any goroutine, but not concurrently.
type Permit interface {
	// RecordProgress records that a streamed response has begun to deliver data,
	// so the service is not hung although the permit stays held.
	RecordProgress()
	// Abandon records that nobody waits for the response any more, because the
	// client left or a timeout expired. The permit stays held. Further calls do nothing.
	Abandon()
	// Release ends the permit, which must not be used afterwards.
	Release(Outcome)
}

// SetPermit gives the exchange a permit. It can hold one at a time.
func (ex *Exchange) SetPermit(p Permit) { ex.permit = p }

// DetachPermit transfers the exchange's permit to the caller, who must release
// it and may keep it after Finish. It returns nil if the exchange holds none.
func (ex *Exchange) DetachPermit() Permit {
	p := ex.permit
	ex.permit = nil
	return p
}

// ReleasePermit ends the exchange's permit, if it still holds one.
func (ex *Exchange) ReleasePermit(outcome Outcome) {
	if p := ex.DetachPermit(); p != nil {
		p.Release(outcome)
	}
}
