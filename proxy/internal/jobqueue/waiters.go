package jobqueue

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tidegate/tidegate/internal/job"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

const (
	// pollInterval is how often waiting jobs are looked up, in case a reply was
	// lost, and how often their clients are checked for a disconnect.
	pollInterval = time.Second
	// flushInterval is how often the space of delivered results is released.
	flushInterval = 50 * time.Millisecond
)

// waiterRegistry matches replies to requesters by job id, in whatever order they come.
type waiterRegistry struct {
	mu    sync.Mutex
	byJob map[string][]*subscription
	count int // Of jobs in all subscriptions.
}

// A subscription receives one reply for each of its jobs.
type subscription struct {
	jobs     []job.Submission
	replies  chan job.Reply
	storedAt monotime.Instant // Zero until its jobs are in Redis. Guarded by the registry's mutex.
}

// subscribe registers for the replies of jobs. Call it before they are stored, so that no reply can
// arrive first. It returns nil if more than limit jobs would be waited for.
func (r *waiterRegistry) subscribe(jobs []job.Submission, limit int) *subscription {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.count+len(jobs) > limit {
		return nil
	}
	s := &subscription{jobs: jobs, replies: make(chan job.Reply, len(jobs))}
	r.count += len(jobs)
	for _, j := range jobs {
		r.byJob[j.ID] = append(r.byJob[j.ID], s)
	}
	return s
}

func (r *waiterRegistry) unsubscribe(s *subscription) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.count -= len(s.jobs)
	for _, j := range s.jobs {
		if rest := slices.DeleteFunc(r.byJob[j.ID], func(other *subscription) bool { return other == s }); len(rest) > 0 {
			r.byJob[j.ID] = rest
		} else {
			delete(r.byJob, j.ID)
		}
	}
}

// deliver sends each reply to its subscriptions, and drops those that have none.
func (r *waiterRegistry) deliver(replies ...job.Reply) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, reply := range replies {
		for _, s := range r.byJob[reply.ID] {
			s.replies <- reply
		}
		delete(r.byJob, reply.ID)
	}
}

// notifyFinished notifies the subscriptions of the finished jobs ids, which then look their results up.
func (r *waiterRegistry) notifyFinished(ids []string) {
	for _, id := range ids {
		r.deliver(job.Reply{ID: id})
	}
}

// listOverdue returns the IDs of the jobs that were stored earlier than before and have had no reply.
func (r *waiterRegistry) listOverdue(before monotime.Instant) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(r.byJob)), func(id string) bool {
		return !slices.ContainsFunc(r.byJob[id], func(s *subscription) bool { return s.storedAt != 0 && s.storedAt < before })
	})
}

func (r *waiterRegistry) countWaiting() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.count
}

// waitForReplies calls handleReply for each reply of s, until all have arrived, wait has
// elapsed, the client has disconnected or the queue is stopping.
func (q *Queue) waitForReplies(s *subscription, wait time.Duration, peer exchange.Peer, handleReply func(job.Reply)) {
	now := monotime.Now()
	q.waiters.mu.Lock()
	s.storedAt = now
	q.waiters.mu.Unlock()

	deadline, timer := now.Add(wait), time.NewTimer(min(wait, pollInterval))
	defer timer.Stop()
	for remaining := len(s.jobs); remaining > 0; {
		select {
		case reply := <-s.replies:
			handleReply(reply)
			remaining--
		case <-q.stopping:
			return
		case <-timer.C:
			wait = deadline.Sub(monotime.Now())
			if wait <= 0 || peer != nil && peer.IsDisconnected() {
				return
			}
			timer.Reset(min(wait, pollInterval))
		}
	}
}

func (q *Queue) readReplies(ctx context.Context) {
	for ctx.Err() == nil {
		replies, err := q.store.ReadReplies(ctx, q.requester)
		q.waiters.deliver(replies...)
		if err != nil { // The monitor reports it.
			sleep(ctx, inspectInterval)
		}
	}
}

// runMaintenance releases delivered results and polls for jobs whose replies were lost, until ctx ends.
func (q *Queue) runMaintenance(ctx context.Context) {
	for polledAt := monotime.Now(); sleep(ctx, flushInterval); {
		q.flushDelivered(ctx)
		if now := monotime.Now(); now.Sub(polledAt) >= pollInterval {
			for ids := range slices.Chunk(q.waiters.listOverdue(polledAt), job.MaxBatch) {
				finishedIDs, _ := q.store.FilterFinished(ctx, ids) // The next poll tries again.
				q.waiters.notifyFinished(finishedIDs)
			}
			polledAt = now
		}
	}
}
