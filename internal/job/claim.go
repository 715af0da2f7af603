package job

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// A claim is a job that is assigned to a worker.
type claim struct {
	entryID string // The entry's ID in the lane's stream.
	id      string
	attempt int
	request string
}

// An outcomeKind says how a delivery ended. The values are arguments of work.lua.
type outcomeKind string

const (
	outcomeComplete   outcomeKind = "complete"
	outcomeFail       outcomeKind = "fail"     // Retry the job, if it has attempts left.
	outcomePostpone   outcomeKind = "postpone" // Retry the job, and do not count this attempt.
	outcomeDeadLetter outcomeKind = "bury"     // Make the job a dead letter at once.
)

type outcome struct {
	*claim
	kind    outcomeKind
	delay   time.Duration
	payload []byte // The encoded response, or the error's text.
}

// The maintenance that a call of work.lua may include.
const (
	maintenanceRenew      = "tend"  // Renew this worker's claims, take over expired ones, and count the worker as alive.
	maintenanceDeregister = "leave" // The same, but count the worker as stopped.
)

// An ackAndClaimRequest is the arguments of work.lua, which acknowledges finished jobs and claims new ones.
type ackAndClaimRequest struct {
	lane, worker   string
	settings       string // The JSON that the worker last received.
	claimCount     int
	pendingEntryID string // An entry that waitForEntry returned, to be claimed first.
	maintenance    string
	heldEntryIDs   []string // The entries whose claims are renewed.
	outcomes       []outcome
}

type ackAndClaimReply struct {
	settings    string
	nextRetryIn time.Duration // Negative if no retry is scheduled.
	isFull      bool          // Unfetched results fill the queue, so no jobs may start.
	claims      []claim
}

// ackAndClaim runs work.lua. It succeeds only once replicas have the outcomes and the claims, so that a
// failover gives no job to a second worker.
func (s *Store) ackAndClaim(ctx context.Context, request ackAndClaimRequest) (ackAndClaimReply, error) {
	args := make([]any, 0, 7+5*len(request.outcomes))
	args = append(args, request.lane, request.worker, request.settings, request.claimCount, request.pendingEntryID,
		request.maintenance, strings.Join(request.heldEntryIDs, " "))
	for _, o := range request.outcomes {
		args = append(args, string(o.kind), &o.entryID, &o.id, o.delay.Milliseconds(), o.payload)
	}
	reply, err := s.primary.RunReplicated(ctx, workScript, args...).Slice()
	if err != nil {
		return ackAndClaimReply{}, err
	}
	r := ackAndClaimReply{reply[0].(string), Millis(reply[1].(int64)).Duration(), reply[2].(int64) == 1, make([]claim, 0, len(reply)/4)}
	for c := range slices.Chunk(reply[3:], 4) {
		r.claims = append(r.claims, claim{c[0].(string), c[1].(string), int(c[2].(int64)), c[3].(string)})
	}
	return r, nil
}

// waitForEntry blocks briefly for a new entry in the lane, and returns its ID or "". Redis gives each
// entry to one reader only. It is a separate command because scripts cannot block.
func (s *Store) waitForEntry(ctx context.Context, lane string) (entry string, err error) {
	streams, err := s.primary.Client().XReadGroup(ctx, &redis.XReadGroupArgs{
		Group: "workers", Consumer: "bell", Streams: []string{s.prefix + "lane:" + lane, ">"}, Count: 1, Block: blockTimeout / 4,
	}).Result()
	if errors.Is(err, redis.Nil) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return streams[0].Messages[0].ID, nil
}
