package job

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// blockTimeout bounds a blocking read, which only closing the client can interrupt.
const blockTimeout = time.Second

// State is the progress of a job.
type State string

// The states of a job.
const (
	Pending State = "pending" // Waiting or running.
	Done    State = "done"
	Dead    State = "dead"
	Unknown State = "unknown" // Never stored, expired, evicted or purged.
)

// ErrOutOfMemory means that a large result was not read because its memory could not be reserved.
var ErrOutOfMemory = errors.New("not enough memory to read the job's result")

// Lookup returns a job's state and, if it is done, its encoded response. It calls
// tryReserve with the size of a result of over 64 KiB before it reads it.
func (s *Store) Lookup(ctx context.Context, id string, tryReserve func(bytes int) bool) (State, []byte, error) {
	reply, err := s.primary.Run(ctx, lookupScript, id).Slice()
	if err == nil && reply[0] == string(Unknown) && s.primary.HasReplicas() {
		// A primary that has just been replaced lacks the newest jobs.
		reply, err = s.primary.RunReplicated(ctx, lookupScript, id).Slice()
	}
	if err != nil {
		return Unknown, nil, err
	}
	state, size, record := State(reply[0].(string)), int(reply[1].(int64)), []byte(reply[2].(string))
	if size > len(record) {
		if !tryReserve(size) {
			return state, nil, ErrOutOfMemory
		}
		record, err = s.primary.Client().Get(ctx, s.prefix+"result:"+id).Bytes()
		if errors.Is(err, redis.Nil) {
			return Unknown, nil, nil // It has just expired.
		}
	}
	for range 2 { // Skip the expiry and the fingerprint.
		_, record, _ = bytes.Cut(record, []byte(" "))
	}
	return state, record, err
}

// FilterFinished returns those of ids, at most MaxBatch, whose jobs are no longer pending.
func (s *Store) FilterFinished(ctx context.Context, ids []string) ([]string, error) {
	records, err := s.primary.Client().HMGet(ctx, s.prefix+"jobs", ids...).Result()
	var finishedIDs []string
	for i, record := range records {
		if record == nil {
			finishedIDs = append(finishedIDs, ids[i])
		}
	}
	return finishedIDs, err
}

// DeleteResults deletes the results of ids, at most MaxBatch, which no client can request again.
func (s *Store) DeleteResults(ctx context.Context, ids []string) error {
	return s.primary.Run(ctx, forgetScript, toArguments(ids)...).Err()
}

// MarkFetched records that clients have received at most MaxBatch results. Those
// no longer count against MaxBytes, and are evicted when their space is needed.
func (s *Store) MarkFetched(ctx context.Context, settings *Settings, ids []string) error {
	return s.primary.Run(ctx, markScript, append([]any{settings.MaxBytes}, toArguments(ids)...)...).Err()
}

// CheckReadable returns an error unless Lookup can work. It writes nothing.
func (s *Store) CheckReadable(ctx context.Context) error {
	return s.primary.Run(ctx, lookupScript, "").Err()
}

// A Reply notifies a requester that a job has finished.
type Reply struct {
	ID       string
	Response []byte // Encoded; empty if it has to be looked up.
}

// ReadReplies removes and returns requester's replies, and waits up to a second for the first.
// Replies can be lost with a connection, so requesters also poll with FilterFinished.
func (s *Store) ReadReplies(ctx context.Context, requester string) ([]Reply, error) {
	key, pipe := s.prefix+"replies:"+requester, s.primary.Client().Pipeline()
	first, rest := pipe.BLPop(ctx, blockTimeout, key), pipe.LPopCount(ctx, key, MaxBatch)
	_, err := pipe.Exec(ctx)
	if errors.Is(err, redis.Nil) {
		err = nil
	}
	messages := rest.Val()
	if popped := first.Val(); len(popped) == 2 {
		messages = append(messages, popped[1])
	}
	replies := make([]Reply, len(messages))
	for i, message := range messages {
		id, response, _ := strings.Cut(message, " ")
		replies[i] = Reply{id, []byte(response)}
	}
	return replies, err
}
