package job

import (
	"context"
	"encoding/json"
)

// Stats are the totals of a queue across the cluster.
type Stats struct {
	Backlog   int64  `json:"backlog"` // Jobs waiting or running.
	Bytes     int64  `json:"bytes"`   // Of jobs, unfetched results and dead letters.
	Dead      int64  `json:"dead"`
	Completed int64  `json:"completed"` // Since the queue was created, as are the next two.
	Retried   int64  `json:"retried"`
	Failed    int64  `json:"failed"` // Jobs that became dead letters.
	Lanes     []Lane `json:"lanes"`  // Those that have jobs or workers.
}

// A Lane is the part of a queue that one kind of worker takes.
type Lane struct {
	Name     string  `json:"name"`
	Backlog  int64   `json:"backlog"`
	Running  int64   `json:"running"`
	Retrying int64   `json:"retrying"`
	Workers  int64   `json:"workers"`
	Age      float64 `json:"age_seconds"` // Of its oldest job.
}

// An Inspection is the result of Store.Inspect.
type Inspection struct {
	Stats
	// Salt is a secret that the queue's nodes share.
	Salt  string `json:"salt"`
	Audit *Audit `json:"audit"`
}

// An Audit is the more expensive, optional part of an inspection.
type Audit struct {
	// NoAppendOnlyFile and EvictionPolicy are set if Redis is configured so that it can lose keys.
	NoAppendOnlyFile bool   `json:"no_append_only_file"`
	EvictionPolicy   string `json:"eviction_policy"`
	// NewlyDead counts the dead letters since the last audit by any node.
	NewlyDead int64 `json:"newly_dead"`
}

// Inspect returns the queue's statistics, and stores salt unless the queue has one. If audit is set,
// it also stores settings and returns an Audit. Fetched results that exceed MaxBytes are evicted.
func (s *Store) Inspect(ctx context.Context, settings *Settings, salt string, audit bool) (Inspection, error) {
	var inspection Inspection
	text, err := s.primary.Run(ctx, inspectScript, settings.encode(), salt, audit).Text()
	if err != nil {
		return inspection, err
	}
	err = json.Unmarshal([]byte(text), &inspection)
	return inspection, err
}
