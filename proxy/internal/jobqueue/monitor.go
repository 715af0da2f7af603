package jobqueue

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/tidegate/tidegate/internal/job"
	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
)

const (
	inspectInterval = 100 * time.Millisecond
	auditInterval   = time.Second
	// deadLetterEventInterval is the minimum time between two job.dead events, so that a steady
	// rate of failures does not fill the journal.
	deadLetterEventInterval = time.Minute
	// rateWindowSize is the number of inspections over which the completion rate is averaged.
	rateWindowSize = 50
)

// Gauges are the gauges that a queue sets.
type Gauges struct {
	Backlog, Age, Workers, Rate, Bytes, Dead *gauge.Gauge
}

// A monitor holds the result of a queue's latest inspection.
type monitor struct {
	gauges         Gauges
	events         event.Recorder
	warningLimiter rate.Sometimes

	ready  chan struct{} // Closed after the first inspection.
	latest atomic.Pointer[snapshot]
	// isUnreadable is set while Redis fails reads too. One that refuses only writes,
	// as when it is read-only or its disk is full, still serves results.
	isUnreadable atomic.Bool

	// Only the inspection loop uses these: the dead letters that no event has reported,
	// and the time of the last such event.
	unreportedDeadCount int64
	deadReportedAt      time.Time

	mu              sync.Mutex // Orders writes of the backlog and bytes gauges.
	submissionCount atomic.Uint64
}

// A snapshot is the result of an inspection. After an error it keeps the statistics
// of the previous one.
type snapshot struct {
	job.Stats
	salt     string
	audit    job.Audit
	stranded map[string]int64 // Jobs by lane.
	rate     float64
	sampled  time.Time
	err      error
}

// getRejection returns the rejection that applies to new jobs, given the queue's durability setting, or nil.
func (s *snapshot) getRejection(durability string) error {
	switch {
	case s.err != nil:
		return redisFailing
	case durability == config.BestEffort:
		return nil
	case s.audit.EvictionPolicy != "":
		return redisEvicts
	case s.audit.NoAppendOnlyFile:
		return redisNotPersistent
	}
	return nil
}

// checkAccepting returns the queue's salt, or the rejection that applies to new jobs. It blocks
// only until the first inspection.
func (q *Queue) checkAccepting() (salt string, err error) {
	if q.monitor.latest.Load() == nil {
		select {
		case <-q.monitor.ready:
		case <-time.After(redisTimeout):
			return "", redisFailing
		}
	}
	s := q.monitor.latest.Load()
	return s.salt, s.getRejection(q.limits.Load().Durability)
}

// recordSubmission updates the gauges at once, so that a gate on the backlog closes
// with the job that reaches its threshold.
func (m *monitor) recordSubmission(r job.Receipt) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.submissionCount.Add(1)
	m.gauges.Backlog.Set(float64(r.Backlog))
	m.gauges.Bytes.Set(float64(r.Bytes))
}

// setGauges sets the gauges from s. submissionCount is the count when the inspection began; if it
// has changed, the backlog and bytes gauges already have newer values.
func (m *monitor) setGauges(s *snapshot, submissionCount uint64) {
	age, workers := s.sumLanes()
	m.gauges.Age.Set(age)
	m.gauges.Workers.Set(float64(workers))
	m.gauges.Rate.Set(s.rate)
	m.gauges.Dead.Set(float64(s.Dead))
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.submissionCount.Load() == submissionCount {
		m.gauges.Backlog.Set(float64(s.Backlog))
		m.gauges.Bytes.Set(float64(s.Bytes))
	}
}

func (s *snapshot) sumLanes() (age float64, workers int64) {
	for _, lane := range s.Lanes {
		age, workers = max(age, lane.Age), workers+lane.Workers
	}
	return age, workers
}

func (g Gauges) forEach(f func(*gauge.Gauge)) {
	for _, one := range []*gauge.Gauge{g.Backlog, g.Age, g.Workers, g.Rate, g.Bytes, g.Dead} {
		f(one)
	}
}

// runInspections inspects the queue every inspectInterval, updates its gauges and records events, until ctx ends.
func (q *Queue) runInspections(ctx context.Context) {
	m := &q.monitor
	m.gauges.forEach(func(g *gauge.Gauge) { g.SetStaleAfter(30 * time.Second) })
	ready := sync.OnceFunc(func() { close(m.ready) })
	var (
		last         = snapshot{salt: rand.Text()}
		history      []snapshot
		auditedAt    time.Time
		rejectionErr error
		full         fullDetector
	)
	for isRunning := true; isRunning; isRunning = sleep(ctx, inspectInterval) {
		submissionCount := m.submissionCount.Load()
		audit := last.err != nil || time.Since(auditedAt) >= auditInterval
		last = q.takeSnapshot(ctx, last, audit)
		if ctx.Err() != nil {
			return
		}
		if last.err != nil {
			m.gauges.forEach(func(g *gauge.Gauge) { g.Fail(last.err) })
		} else {
			history = append(history[max(len(history)-rateWindowSize, 0):], last)
			last.rate = getCompletionRate(history[0], last)
			m.setGauges(&last, submissionCount)
		}
		if audit {
			auditedAt = time.Now()
		}
		m.latest.Store(new(last))
		ready()
		limits := q.limits.Load()
		full.update(q.refused[bytesFull].Load(), last.Bytes >= int64(limits.MaxBytes), time.Now())
		if current := cmp.Or(last.getRejection(limits.Durability), full.err); !errors.Is(current, rejectionErr) {
			rejectionErr = current
			q.recordAvailability(rejectionErr, last.err)
		}
		m.isUnreadable.Store(last.err != nil && !q.isReadable(ctx))
	}
}

func (q *Queue) isReadable(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	return q.store.CheckReadable(ctx) == nil
}

func (q *Queue) takeSnapshot(ctx context.Context, last snapshot, audit bool) snapshot {
	var inspection job.Inspection
	err := q.callRedis(ctx, func(ctx context.Context) (err error) {
		inspection, err = q.store.Inspect(ctx, &q.limits.Load().stored, last.salt, audit)
		return err
	})
	last.err = err
	if err != nil {
		return last
	}
	last.Stats, last.salt, last.sampled = inspection.Stats, inspection.Salt, time.Now()
	slices.SortFunc(last.Lanes, func(a, b job.Lane) int { return cmp.Compare(a.Name, b.Name) })
	last.stranded = q.findStranded(last.Lanes, last.stranded)
	if inspection.Audit != nil {
		last.audit = *inspection.Audit
		q.reportDeadLetters(last.audit.NewlyDead, last.Dead)
	}
	return last
}

func (q *Queue) reportDeadLetters(newlyDead, deadCount int64) {
	m := &q.monitor
	m.unreportedDeadCount += newlyDead
	if m.unreportedDeadCount == 0 || time.Since(m.deadReportedAt) < deadLetterEventInterval {
		return
	}
	m.events.Record(event.Event{
		Kind: event.JobDead, Subject: q.name, Details: map[string]any{"count": m.unreportedDeadCount},
		Message: fmt.Sprintf("%d jobs of queue %s failed permanently; it now holds %d dead letters.", m.unreportedDeadCount, q.name, deadCount),
	})
	m.unreportedDeadCount, m.deadReportedAt = 0, time.Now()
}

// getCompletionRate returns the jobs completed per second between two snapshots, over at least one second.
func getCompletionRate(earlier, later snapshot) float64 {
	return float64(max(later.Completed-earlier.Completed, 0)) / max(later.sampled.Sub(earlier.sampled).Seconds(), 1)
}

func (q *Queue) recordAvailability(rejectionErr, cause error) {
	e := event.Event{Kind: event.QueueAccepting, Subject: q.name, Message: fmt.Sprintf("Queue %s accepts jobs again.", q.name)}
	if rejectionErr != nil {
		e.Kind, e.Message = event.QueueRefusing, fmt.Sprintf("Queue %s refuses jobs. %s", q.name, describeRejection(rejectionErr, cause))
	}
	q.monitor.events.Record(e)
}
