package job

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// The limits of one call of work.lua: jobs claimed or acknowledged, and bytes of outcomes.
const (
	maxBatchJobs  = 256
	maxBatchBytes = 4 << 20
)

// provisionalSettings apply until a node has stored the queue's own, which it
// does with the first job at the latest.
const provisionalSettings = `{"claim_timeout":10000,"max_attempts":5,"result_ttl":3600000,"job_timeout":3600000,"max_result":8388608}`

// A workerLoop is the state of one Worker.Run. Only the loop's goroutine accesses it; handlers
// and the blocking read report through channels. One Redis call is in flight
// at a time, so jobs that finish meanwhile form the next batch, and nothing waits
// for a batch to fill.
type workerLoop struct {
	*Worker
	name           string
	handlerContext context.Context
	results        chan outcome
	readResults    chan readResult

	settings     *Settings
	settingsText string

	running  map[*claim]struct{}
	finished []outcome // Not yet reported to Redis.
	window   int       // The effective concurrency, reduced while jobs cannot be delivered.

	isReading      bool   // A blocking read is in flight, and occupies a slot.
	pendingEntryID string // The entry that the last blocking read returned, until it is claimed.
	hasMoreJobs    bool   // The lane may have jobs left.
	isStopping     bool
	isFailing      bool // The last Redis call failed.

	nextRetryAt       time.Time // Zero if no retry is scheduled.
	nextRenewalAt     time.Time
	backoffUntil      time.Time // No Redis call is made before this, after an error.
	claimsPausedUntil time.Time // No job is claimed before this: one was not delivered, or results fill the queue.
}

// A readResult is the result of a blocking read.
type readResult struct {
	entryID string
	err     error
}

// countFreeSlots returns how many jobs the worker may claim now.
func (l *workerLoop) countFreeSlots(now time.Time) int {
	if l.isStopping || now.Before(l.claimsPausedUntil) {
		return 0
	}
	slotCount := l.window - len(l.running)
	if l.Throttle != nil {
		slotCount = min(slotCount, l.Throttle.CountFreeSlots())
	}
	if l.isReading || l.pendingEntryID != "" {
		slotCount--
	}
	return max(min(slotCount, maxBatchJobs), 0)
}

// collectResults processes the results of handlers and of the blocking read that are ready.
func (l *workerLoop) collectResults() {
	for range len(l.results) {
		l.recordOutcome(<-l.results)
	}
	if len(l.readResults) > 0 {
		l.recordReadResult(<-l.readResults)
	}
}

func (l *workerLoop) recordOutcome(o outcome) {
	delete(l.running, o.claim)
	l.finished = append(l.finished, o)
	if o.kind == outcomePostpone {
		l.window = max(l.window/2, 1)
		l.claimsPausedUntil = time.Now().Add(postponeDelay)
	} else {
		l.window = min(l.window+1, l.Concurrency)
	}
}

func (l *workerLoop) recordReadResult(r readResult) {
	l.isReading, l.pendingEntryID = false, r.entryID
	if r.err != nil {
		l.backOffAfterError(r.err)
	}
}

// buildAckRequest returns a request that acknowledges as many finished jobs as one call may carry.
func (l *workerLoop) buildAckRequest() ackAndClaimRequest {
	n := 0
	for size := 0; n < min(len(l.finished), maxBatchJobs) && size < maxBatchBytes; n++ {
		size += len(l.finished[n].payload)
	}
	return ackAndClaimRequest{lane: l.Lane, worker: l.name, settings: l.settingsText, outcomes: l.finished[:n]}
}

// ackAndClaim reports finished jobs to Redis, claims up to slotCount new ones, and starts them.
func (l *workerLoop) ackAndClaim(now time.Time, slotCount int) {
	request := l.buildAckRequest()
	unreported := l.finished[len(request.outcomes):]
	request.claimCount = max(slotCount-len(unreported), 0)
	request.pendingEntryID = l.pendingEntryID
	if l.isFailing {
		// The outcomes may be sent again. If this call claimed one of their jobs and
		// its reply were lost, the repeated failure would use up the new attempt.
		request.claimCount = 0
	}
	if !now.Before(l.nextRenewalAt) {
		request.maintenance = maintenanceRenew
		for c := range l.running {
			request.heldEntryIDs = append(request.heldEntryIDs, c.entryID)
		}
		for _, o := range unreported {
			request.heldEntryIDs = append(request.heldEntryIDs, o.entryID)
		}
	}
	reply, err := l.Store.ackAndClaim(context.Background(), request)
	if err != nil {
		l.backOffAfterError(err)
		return
	}
	if l.isFailing {
		l.Log.Info("the queue is reachable again")
	}
	l.finished = slices.Delete(l.finished, 0, len(request.outcomes))
	l.hasMoreJobs = len(reply.claims) >= request.claimCount+min(len(request.pendingEntryID), 1) // Redis returned as many as were requested.
	if reply.isFull {
		l.hasMoreJobs = true
		l.claimsPausedUntil = time.Now().Add(postponeDelay)
	}
	l.pendingEntryID, l.isFailing, l.nextRetryAt = "", false, time.Time{}
	if reply.nextRetryIn >= 0 {
		l.nextRetryAt = time.Now().Add(reply.nextRetryIn)
	}
	hasChanged := l.applySettings(reply.settings)
	if hasChanged || request.maintenance == maintenanceRenew {
		l.nextRenewalAt = now.Add(min(l.settings.ClaimTimeout.Duration()/4, time.Second))
	}
	l.startJobs(reply.claims)
}

func (l *workerLoop) startJobs(claims []claim) {
	if l.Throttle != nil {
		l.Throttle.RecordStarts(len(claims))
	}
	for i := range claims {
		c, settings := &claims[i], l.settings
		l.running[c] = struct{}{}
		go func() { l.results <- l.runAttempt(l.handlerContext, c, settings) }()
	}
}

// backOffAfterError delays the next Redis call after err. That call renews the claims, which also
// recreates the lane if Redis restarted empty.
func (l *workerLoop) backOffAfterError(err error) {
	if !l.isFailing {
		l.Log.Warn("the queue is unreachable; retrying", "error", err)
	}
	l.isFailing = true
	l.backoffUntil = time.Now().Add(redisBackoff)
	l.nextRenewalAt = time.Time{}
}

// applySettings applies the queue's settings, given as JSON in text, and reports whether they changed.
func (l *workerLoop) applySettings(text string) bool {
	if text == l.settingsText {
		return false
	}
	settings := new(Settings)
	if err := json.Unmarshal([]byte(text), settings); err != nil {
		l.Log.Warn("cannot read the queue's settings", "error", err)
		l.settingsText = text
		return false
	}
	l.settings, l.settingsText = settings, text
	hasSelector := l.Lane != "" && !strings.HasPrefix(l.Lane, deferredLanePrefix)
	if hasSelector && text != provisionalSettings && !slices.Contains(settings.Selectors, l.Lane) {
		l.Log.Warn("the queue does not declare this selector, so this worker will receive no jobs",
			"selector", l.Lane, "declared", settings.Selectors)
	}
	return true
}
