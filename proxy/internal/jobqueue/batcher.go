package jobqueue

import (
	"context"
	"net/http"
	"runtime"
	"slices"
	"sync"

	"github.com/tidegate/tidegate/internal/job"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/problem"
)

const (
	// maxPendingJobs is the maximum number of jobs that wait to be stored.
	maxPendingJobs = 20000
	// A batch takes no further group once it has this many jobs or bytes.
	maxBatchJobs  = 500
	maxBatchBytes = 4 << 20
)

var errConflict = problem.NewRequestError(http.StatusUnprocessableEntity, "This Idempotency-Key was used for a different request.")

// A submitBatcher batches submissions, with one Redis call in flight. Jobs that arrive meanwhile
// form the next batch, so batches grow with load and an idle queue adds no delay.
type submitBatcher struct {
	mu        sync.Mutex
	batches   []*submitBatch // Not yet sent, oldest first.
	jobCount  int            // In all of batches.
	isSending bool
}

type submitBatch struct {
	groups         []job.Group
	jobCount, size int

	done    chan struct{}
	receipt job.Receipt
	err     error
}

// submit adds group to a batch, and returns nil once Redis has stored it.
func (q *Queue) submit(group job.Group) error {
	batch, index := q.addToBatch(group)
	if batch == nil {
		return pendingFull
	}
	<-batch.done
	if batch.err != nil {
		return redisFailing
	}
	switch batch.receipt.Outcomes[index] {
	case job.BacklogFull:
		return backlogFull
	case job.BytesFull:
		return bytesFull
	case job.Conflict:
		return errConflict
	}
	q.submitted.Add(uint64(len(group.Jobs)))
	return nil
}

// addToBatch adds group to the last batch, and returns that batch and the group's index in it. The batch is nil past maxPendingJobs.
func (q *Queue) addToBatch(group job.Group) (batch *submitBatch, index int) {
	batcher := &q.batcher
	batcher.mu.Lock()
	defer batcher.mu.Unlock()
	if batcher.jobCount+len(group.Jobs) > maxPendingJobs {
		return nil, 0
	}
	if n := len(batcher.batches); n == 0 || batcher.batches[n-1].jobCount >= maxBatchJobs || batcher.batches[n-1].size >= maxBatchBytes {
		batcher.batches = append(batcher.batches, &submitBatch{done: make(chan struct{})})
	}
	batch = batcher.batches[len(batcher.batches)-1]
	batch.groups = append(batch.groups, group)
	batch.jobCount += len(group.Jobs)
	batcher.jobCount += len(group.Jobs)
	for _, j := range group.Jobs {
		batch.size += len(j.Request)
	}
	if !batcher.isSending {
		batcher.isSending = true
		go q.sendBatches()
	}
	return batch, len(batch.groups) - 1
}

// popBatch removes and returns the oldest batch. After it returns nil, the sending goroutine must exit.
func (batcher *submitBatcher) popBatch() *submitBatch {
	batcher.mu.Lock()
	defer batcher.mu.Unlock()
	batcher.isSending = len(batcher.batches) > 0
	if !batcher.isSending {
		return nil
	}
	batch := batcher.batches[0]
	batcher.batches = slices.Delete(batcher.batches, 0, 1)
	batcher.jobCount -= batch.jobCount
	return batch
}

// failAll ends all pending batches with err, so that they do not each wait for a timeout.
func (batcher *submitBatcher) failAll(err error) {
	batcher.mu.Lock()
	defer batcher.mu.Unlock()
	for _, batch := range batcher.batches {
		batch.err = err
		close(batch.done)
	}
	batcher.batches, batcher.jobCount = nil, 0
}

func (q *Queue) sendBatches() {
	for {
		runtime.Gosched() // Let requests that have already been read join this batch.
		batch := q.batcher.popBatch()
		if batch == nil {
			return
		}
		batch.err = q.callRedis(context.Background(), func(ctx context.Context) (err error) {
			batch.receipt, err = q.store.Submit(ctx, &q.limits.Load().stored, q.requester, batch.groups)
			return err
		})
		if batch.err != nil {
			q.monitor.warningLimiter.Do(func() { q.log.Warn("could not store jobs", "error", batch.err) })
			q.batcher.failAll(batch.err)
		} else {
			q.monitor.recordSubmission(batch.receipt)
			q.waiters.notifyFinished(batch.receipt.FinishedIDs)
		}
		close(batch.done)
	}
}
