package job

import (
	"context"
	"encoding/json"
)

// MaxBatch is the maximum number of jobs or IDs in one call: Lua can pass a command only about
// 8,000 arguments.
const MaxBatch = 2000

// A Submission is a job to be stored.
type Submission struct {
	ID   string // Without spaces.
	Lane string
	// Fingerprint distinguishes a resubmission from another request with the same ID.
	// It has no spaces, and may be empty.
	Fingerprint string
	Request     []byte // Encoded.
}

// A Group is stored atomically.
type Group struct {
	Jobs []Submission
	// NeedsReply requests a Reply to the requester when each job finishes.
	NeedsReply bool
}

// Outcome is the result of submitting a group.
type Outcome int

// The outcomes, as submit.lua numbers them.
const (
	Stored Outcome = iota // Now or before.
	BacklogFull
	BytesFull
	Conflict // An id is known with another fingerprint.
)

// A Receipt is the result of Submit.
type Receipt struct {
	Outcomes    []Outcome // One for each group.
	FinishedIDs []string  // Jobs that had already finished, for which no reply will be sent.
	Backlog     int64
	Bytes       int64
}

// Submit stores groups of at most MaxBatch jobs in all, on the primary and its
// replicas. It is idempotent by job id. After an error the jobs may or may not
// have been stored.
func (s *Store) Submit(ctx context.Context, settings *Settings, requester string, groups []Group) (Receipt, error) {
	args := append(make([]any, 0, 2+6*len(groups)), settings.encode(), requester)
	for _, group := range groups {
		args = append(args, len(group.Jobs), group.NeedsReply)
		for i := range group.Jobs {
			j := &group.Jobs[i]
			args = append(args, &j.ID, &j.Lane, &j.Fingerprint, j.Request)
		}
	}
	reply, err := s.primary.RunReplicated(ctx, submitScript, args...).Slice()
	if err != nil {
		return Receipt{}, err
	}
	receipt := Receipt{Backlog: reply[0].(int64), Bytes: reply[1].(int64), Outcomes: make([]Outcome, len(groups))}
	for i, outcome := range reply[2].([]any) {
		receipt.Outcomes[i] = Outcome(outcome.(int64))
	}
	for _, id := range reply[3].([]any) {
		receipt.FinishedIDs = append(receipt.FinishedIDs, id.(string))
	}
	return receipt, nil
}

func (s *Settings) encode() []byte {
	text, _ := json.Marshal(s) // Numbers and strings cannot fail.
	return text
}
