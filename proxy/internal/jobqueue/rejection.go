package jobqueue

import (
	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
)

// A rejection is an error for which a queue refuses to store a job or to send a result.
type rejection uint8

const (
	backlogFull rejection = iota
	bytesFull
	tooManyWaiting
	pendingFull
	resultsFull
	redisFailing
	redisEvicts
	redisNotPersistent
	rejectionCount
)

// rejectionTexts has the texts of each rejection: the metric's label, the cause for operators, and the detail for clients.
var rejectionTexts = [rejectionCount]struct{ label, reason, detail string }{
	backlogFull:    {"backlog", "the backlog is full", "The queue is full."},
	bytesFull:      {"bytes", "the queue is at max_bytes", "The queue is full."},
	tooManyWaiting: {"waiting", "too many requesters wait", "Too many requests are waiting for their jobs."},
	pendingFull:    {"intake", "too many jobs wait to be stored", "Too many jobs are waiting to be stored."},
	resultsFull:    {"outlet", "too many large results are being sent", "Too many large results are being sent."},
	redisFailing:   {"redis", "Redis is failing", "The queue's store is not responding."},
	redisEvicts: {"eviction", "Redis evicts keys",
		`The queue's Redis evicts keys, so it could lose jobs. Set maxmemory-policy noeviction, or durability = "best-effort".`},
	redisNotPersistent: {"persistence", "Redis keeps no append-only file",
		`The queue's Redis keeps no append-only file, so it could lose jobs. Set appendonly yes, or durability = "best-effort".`},
}

func (r rejection) Error() string { return rejectionTexts[r].reason }

// refuse counts the rejection and sheds ex, with the queue as the cause.
func (q *Queue) refuse(ex *exchange.Exchange, reason rejection) error {
	q.refused[reason].Add(1)
	cause, limits := exchange.Cause{Gate: q.name, Reason: reason.Error()}, q.limits.Load()
	switch reason {
	case backlogFull:
		cause.Gauge = config.QueueGaugeName(q.name, config.QueueBacklog)
		cause.Value, cause.Threshold = q.monitor.gauges.Backlog.Read().Value, float64(limits.MaxBacklog)
	case bytesFull:
		cause.Gauge = config.QueueGaugeName(q.name, config.QueueBytes)
		cause.Value, cause.Threshold = q.monitor.gauges.Bytes.Read().Value, float64(limits.MaxBytes)
	}
	ex.RefusalDetail = rejectionTexts[reason].detail
	return ex.Refuse(exchange.Verdict{Action: exchange.Shed, Cause: cause})
}
