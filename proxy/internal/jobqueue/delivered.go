package jobqueue

import (
	"context"
	"sync"

	"github.com/tidegate/tidegate/internal/job"
)

// maxPendingIDs bounds an idBuffer. The results of further ids are left to expire.
const maxPendingIDs = 100000

// deliveredResults holds the ids of results that clients have received, until
// their space in Redis has been released.
type deliveredResults struct {
	toDelete idBuffer // No client can request these again.
	toMark   idBuffer // Clients can request these again, by Location or Idempotency-Key.
}

// addResponse records that a job's result was sent in response to its submission.
func (d *deliveredResults) addResponse(s job.Submission) {
	if hasIdempotencyKey(s) {
		d.toMark.add(s.ID)
	} else {
		d.toDelete.add(s.ID)
	}
}

// flushDelivered releases the space of the results delivered since its last call.
func (q *Queue) flushDelivered(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	q.delivered.toDelete.flush(func(ids []string) error { return q.store.DeleteResults(ctx, ids) })
	q.delivered.toMark.flush(func(ids []string) error { return q.store.MarkFetched(ctx, &q.limits.Load().stored, ids) })
}

// An idBuffer collects job ids for batched calls to Redis.
type idBuffer struct {
	mu  sync.Mutex
	ids []string
}

func (b *idBuffer) add(ids ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ids = append(b.ids, ids[:min(len(ids), maxPendingIDs-len(b.ids))]...)
}

// flush passes the ids to send in batches. If send fails, the rest are kept for
// the next flush.
func (b *idBuffer) flush(send func(ids []string) error) {
	b.mu.Lock()
	ids := b.ids
	b.ids = nil
	b.mu.Unlock()
	for len(ids) > 0 {
		batchSize := min(len(ids), maxBatchJobs)
		if send(ids[:batchSize]) != nil {
			b.add(ids...)
			return
		}
		ids = ids[batchSize:]
	}
}
