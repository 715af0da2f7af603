package upstream

import (
	"context"
	"log/slog"
	"runtime/debug"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
)

// A service keeps working on a request that has timed out or lost its client. Such a request
// is drained: a goroutine keeps its connection and its permit, and discards the response, so
// that the limiter admits no new work while the service's worker is busy.
const (
	// drainTimeoutFactor times response_timeout is the maximum duration of a drain.
	drainTimeoutFactor = 4
	// maxDrains bounds an upstream's drains. Each costs a descriptor, a goroutine and buffers.
	maxDrains = 1024
)

// startDrain hands l to a new goroutine, or aborts the request if the upstream is closed or has maxDrains already.
func (l *retryLoop) startDrain() {
	if isReserved := l.upstream.reserveDrain(); !isReserved {
		l.endDrain()
		return
	}
	l.request.Detach()
	go l.runDrain()
}

// runDrain logs a panic instead of propagating it, so that only this request is lost.
func (l *retryLoop) runDrain() {
	u := l.upstream
	defer u.releaseDrain()
	defer l.endDrain()
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("panic while draining a response", "upstream", u.name, "panic", cause, "stack", string(debug.Stack()))
		}
	}()
	ctx, cancel := context.WithTimeout(u.drainCtx, drainTimeoutFactor*l.responseTimeout)
	defer cancel()
	l.request.Drainer.Drain(ctx)
}

// endDrain closes the connection, releases the permit unless the response completed, and recycles l.
func (l *retryLoop) endDrain() {
	l.request.Drainer.Close()
	l.observer.End()
	l.request.ReleasePermit(exchange.Aborted)
	l.recycle()
}

// reserveDrain counts a new drain, and returns false if none is allowed. releaseDrain must follow a success.
func (u *Upstream) reserveDrain() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.isClosed || u.drainCount >= maxDrains {
		return false
	}
	u.drainCount++
	u.drains.Add(1)
	return true
}

func (u *Upstream) releaseDrain() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.drainCount--
	u.drains.Done()
}
