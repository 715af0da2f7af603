package job

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"runtime"
	"time"
)

// MaxConcurrency is the maximum number of jobs that one worker may run at once.
const MaxConcurrency = 10000

const (
	// redisBackoff is how long a worker waits after Redis has failed.
	redisBackoff = 250 * time.Millisecond
	// throttlePollInterval is how often a Throttle that has no free slot is polled.
	throttlePollInterval = 10 * time.Millisecond
)

// A Throttle limits a worker further than its concurrency does. Only the
// worker's loop calls it.
type Throttle interface {
	// CountFreeSlots returns how many more jobs may start now.
	CountFreeSlots() int
	// RecordStarts records that jobCount jobs started.
	RecordStarts(jobCount int)
}

// A Worker claims and runs the jobs of one lane, up to Concurrency at a time.
type Worker struct {
	Store       *Store
	Lane        string
	Concurrency int
	Handler     Handler
	Throttle    Throttle // May be nil.
	Log         *slog.Logger
}

// Run processes jobs until ctx ends, through any outage of Redis, and then waits for the
// running jobs. If abort ends first, it reports them as failed attempts and
// returns without waiting for their handlers.
func (w *Worker) Run(ctx, abort context.Context) {
	handlers, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	l := &workerLoop{
		Worker: w, name: rand.Text(), handlerContext: handlers, window: w.Concurrency,
		running: map[*claim]struct{}{}, results: make(chan outcome, w.Concurrency), readResults: make(chan readResult, 1),
	}
	l.applySettings(provisionalSettings)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for stop := ctx.Done(); abort.Err() == nil; {
		l.collectResults()
		l.isStopping = ctx.Err() != nil
		if l.isStopping {
			stop = nil
			if len(l.running)+len(l.finished) == 0 && !l.isReading && l.pendingEntryID == "" {
				break
			}
		}
		wait := l.runStep(time.Now())
		if wait <= 0 {
			continue
		}
		timer.Reset(wait)
		select {
		case o := <-l.results:
			l.recordOutcome(o)
			runtime.Gosched() // Let handlers that are about to finish join the same batch.
		case r := <-l.readResults:
			l.recordReadResult(r)
		case <-timer.C:
		case <-stop:
		case <-abort.Done():
		}
	}
	l.deregister()
}

// runStep makes the Redis call that is due, if any, and returns how long the loop may sleep.
func (l *workerLoop) runStep(now time.Time) time.Duration {
	if now.Before(l.backoffUntil) {
		return l.backoffUntil.Sub(now)
	}
	slotCount, sleep := l.countFreeSlots(now), l.nextRenewalAt.Sub(now)
	isRetryDue := !l.nextRetryAt.IsZero() && !now.Before(l.nextRetryAt)
	switch {
	case len(l.finished) > 0 || l.pendingEntryID != "" || sleep <= 0 || slotCount > 0 && (l.hasMoreJobs || isRetryDue):
		l.ackAndClaim(now, slotCount)
		return 0
	case slotCount > 0 && !l.isReading:
		l.isReading = true
		go func() {
			entry, err := l.Store.waitForEntry(context.Background(), l.Lane)
			l.readResults <- readResult{entry, err}
		}()
	case l.isReading && !l.hasMoreJobs && !isRetryDue: // Only the blocking read can bring work.
	case slotCount <= 0 && (l.Throttle != nil || now.Before(l.claimsPausedUntil)):
		sleep = min(sleep, throttlePollInterval)
	}
	if !l.nextRetryAt.IsZero() && !isRetryDue {
		sleep = min(sleep, l.nextRetryAt.Sub(now))
	}
	return sleep
}

// deregister reports running jobs as failed and deregisters the worker. If Redis is unreachable, the claims expire.
func (l *workerLoop) deregister() {
	l.collectResults()
	for c := range l.running {
		l.recordOutcome(c.newFailure(outcomeFail, 0, errors.New("the worker stopped before the job finished")))
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for isLastBatch := false; !isLastBatch; {
		request := l.buildAckRequest()
		isLastBatch = len(request.outcomes) == len(l.finished)
		if isLastBatch {
			request.maintenance = maintenanceDeregister
		}
		if _, err := l.Store.ackAndClaim(ctx, request); err != nil {
			l.Log.Debug("cannot deregister the worker from the queue", "error", err)
			return
		}
		l.finished = l.finished[len(request.outcomes):]
	}
}
