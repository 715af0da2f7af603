package source

import (
	"cmp"

	"github.com/tidegate/tidegate/proxy/internal/config"
)

// A marker is a key, or a member of a set, by which a job library records that a
// queue exists, even while it is empty.
type marker struct {
	key, member string
	isOptional  bool // Some queues that exist have none.
}

// getQueueKeys returns the keys that hold a queue's waiting jobs, and its marker.
// Running and scheduled jobs do not count as backlog.
func getQueueKeys(cfg config.RedisSource) ([]string, marker) {
	prefix, q := cfg.Prefix, cfg.Queue
	switch cfg.Preset {
	case "bullmq":
		base := cmp.Or(prefix, "bull") + ":" + q + ":"
		return []string{base + "wait", base + "prioritized", base + "paused"}, marker{key: base + "meta"}
	case "sidekiq":
		return []string{prefix + "queue:" + q}, marker{key: prefix + "queues", member: q}
	case "celery":
		// The binding is named for the exchange, which by default is named for the queue.
		// A celeryQueue adds the lists of priorities above 0.
		return []string{prefix + q}, marker{key: prefix + celeryBindingPrefix + q, isOptional: true}
	case "rq":
		return []string{prefix + "rq:queue:" + q}, marker{key: prefix + "rq:queues", member: "rq:queue:" + q}
	case "asynq":
		return []string{prefix + "asynq:{" + q + "}:pending"}, marker{key: prefix + "asynq:queues", member: q}
	}
	return cfg.Keys, marker{}
}
