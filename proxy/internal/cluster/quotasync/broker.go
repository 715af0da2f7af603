package quotasync

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tidegate/tidegate/internal/redisconn"
)

const (
	// leaseTTL is the time after which a leader that does not respond is replaced.
	leaseTTL = 1500 * time.Millisecond
	// stateTTL is the time for which the broker's state outlives the last node.
	stateTTL = 5 * time.Second
)

// A Broker elects a leader, and queues reports for it and plans for each node. A
// term is one uninterrupted tenure of a leader. No message outlives its term.
type Broker interface {
	// Exchange sends and receives one node's messages atomically. It may have had
	// its effect although it failed.
	Exchange(ctx context.Context, request Request) (Response, error)
}

// A Request is what a node sends in one exchange.
type Request struct {
	Node string
	// Sequence is one more than in the node's previous request, if that succeeded.
	// Any other number breaks the session, so that a lost, delayed or repeated
	// request, or a Redis that has lost writes, cannot go undetected.
	Sequence   int64
	IsStopping bool   // Ends the session, and releases the lease.
	Report     []byte // For the leader.
	// Plans has one line for each node, and is ignored unless the leader sends it.
	// An empty plan ends the node's session.
	Plans map[string][]byte
}

// SessionStatus reports whether a node's messages have all been delivered in order.
// Unless it is SessionContinued, the request's messages and the node's queued
// plans were discarded, and a node that is the leader has begun a new term.
type SessionStatus int64

// The values of SessionStatus, as exchange.lua returns them.
const (
	SessionContinued SessionStatus = iota
	SessionNewTerm                 // The term has changed since the previous request.
	SessionBroken                  // The broker did not see the previous sequence number last.
	SessionUnknown                 // The node is new or was evicted, or Redis has lost its data.
)

// A Response is what a node receives in one exchange.
type Response struct {
	Status   SessionStatus
	IsLeader bool
	Plans    []string // Oldest first.
	Reports  []string // For the leader, oldest first.
	// IdleTimes has, for a leader that begins a term, the time since the last
	// exchange of each node that has a session.
	IdleTimes map[string]time.Duration
}

//go:embed exchange.lua
var exchangeSource string

var exchangeScript = redis.NewScript(exchangeSource)

// A RedisBroker is the Broker of a cluster.
type RedisBroker struct {
	client redis.Scripter
	key    string

	leaseTTL, stateTTL time.Duration
}

// NewRedisBroker returns a broker that connects on first use.
func NewRedisBroker(client redis.Scripter, keys redisconn.Keys) *RedisBroker {
	// The key's name has the version of the messages.
	return &RedisBroker{client: client, key: keys.Key("quota", "exchange1"), leaseTTL: leaseTTL, stateTTL: stateTTL}
}

// Exchange implements Broker.
func (b *RedisBroker) Exchange(ctx context.Context, request Request) (Response, error) {
	args := []any{request.Node, request.Sequence, b.leaseTTL.Milliseconds(), b.stateTTL.Milliseconds(), request.IsStopping, request.Report}
	for node, plan := range request.Plans {
		args = append(args, node, plan)
	}
	reply, err := exchangeScript.Run(ctx, b.client, []string{b.key}, args...).Slice()
	if err != nil {
		return Response{}, err
	}
	if len(reply) != 5 {
		return Response{}, fmt.Errorf("quota script returned %d values, expected 5", len(reply))
	}
	return parseResponse(reply), nil
}

func parseResponse(reply []any) Response {
	status, _ := reply[0].(int64)
	plans, _ := reply[2].(string)
	reports, _ := reply[3].([]any)
	nodes, _ := reply[4].([]any)
	response := Response{
		Status: SessionStatus(status), IsLeader: reply[1] == int64(1),
		Plans: slices.Collect(strings.Lines(plans)), IdleTimes: map[string]time.Duration{},
	}
	for _, element := range reports {
		report, _ := element.(string)
		response.Reports = append(response.Reports, report)
	}
	for pair := range slices.Chunk(nodes, 2) {
		node, _ := pair[0].(string)
		milliseconds, _ := pair[1].(int64)
		response.IdleTimes[node] = time.Duration(milliseconds) * time.Millisecond
	}
	return response
}
