// Package quotasync shares limits and rates among the nodes of a cluster, outside
// the request path. Each node sends reports to one leader and receives only its
// own plans, so traffic grows linearly with the number of nodes. An idle topic
// causes no traffic.
package quotasync

import (
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
	"github.com/tidegate/tidegate/proxy/internal/platform/periodic"
)

const (
	// syncInterval is the time between exchanges while a topic is active, and
	// heartbeatInterval while none is.
	syncInterval      = 50 * time.Millisecond
	heartbeatInterval = 500 * time.Millisecond
	// activeTimeout is the time for which a topic is planned after its last change.
	activeTimeout = time.Second
	// pollDuration is the time for which a node exchanges in every round after a
	// hint or a plan.
	pollDuration    = 300 * time.Millisecond
	exchangeTimeout = 500 * time.Millisecond
	closeTimeout    = 100 * time.Millisecond
	hintTopic       = "quota"

	permitPollInterval = 5 * time.Millisecond
)

// A Syncer exchanges one node's reports and plans, and computes all nodes' plans
// while it is the leader.
type Syncer struct {
	node     string
	isHinted atomic.Bool

	mu     sync.Mutex // Never held during I/O.
	topics topicSet

	// The remaining fields belong to Run, and then to Close.
	broker        Broker
	clusterStore  store.Store
	sequence      int64
	nextHeartbeat monotime.Instant
	pollUntil     monotime.Instant
	recovery      recovery
	leader        *leader // Nil unless this node is the leader.
}

// NewSyncer returns a syncer without topics.
func NewSyncer(nodeName string) *Syncer {
	// The suffix separates two processes with one name, as during a restart.
	return &Syncer{node: nodeName + "/" + rand.Text()[:8]}
}

// SetTopics replaces the topics, by name. When it returns, those that were removed
// get no further calls. A topic that was present under another name stays shared
// with the nodes that still use that name.
func (s *Syncer) SetTopics(topics map[string]Topic) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.topics.replaceAll(monotime.Now(), topics)
}

// Run exchanges reports and plans until ctx ends. It may then be called again with
// another broker, and shares stay in force meanwhile. The store carries hints and
// the records of the previous release.
func (s *Syncer) Run(ctx context.Context, broker Broker, clusterStore store.Store) {
	s.broker, s.clusterStore = broker, clusterStore
	clusterStore.Watch(ctx, hintTopic, func() { s.isHinted.Store(true) })
	// A round that is cancelled would break the session.
	periodic.RunImmediately(ctx, syncInterval, func() { s.runRound(context.WithoutCancel(ctx)) })
}

// WaitForPermits returns when the node has a permit of each fixed limit that has one
// for every node, or after timeout. Run must be running.
func (s *Syncer) WaitForPermits(timeout time.Duration) {
	for deadline := time.Now().Add(timeout); s.isAwaitingPermits() && time.Now().Before(deadline); {
		time.Sleep(permitPollInterval)
	}
}

func (s *Syncer) isAwaitingPermits() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.topics.isAwaitingPermits()
}

// Close hands this node's shares and lease to the others, if it has no requests
// left. Otherwise, or if Redis does not respond, they expire. Run must have returned.
func (s *Syncer) Close() error {
	s.mu.Lock()
	canLeave := s.broker != nil && !s.topics.view.IsUnreachable && s.topics.isDrained(monotime.Now())
	s.mu.Unlock()
	if canLeave {
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		report := encodeJSON(reportMessage{Node: s.node, IsStopping: true})
		_, _ = s.broker.Exchange(ctx, Request{Node: s.node, Sequence: s.sequence + 1, IsStopping: true, Report: report})
		_ = s.clusterStore.Hint(ctx, hintTopic)
	}
	return nil
}

func (s *Syncer) runRound(ctx context.Context) {
	now := monotime.Now()
	if s.isHinted.Swap(false) {
		s.pollUntil = now.Add(pollDuration)
	}
	s.mu.Lock()
	message, hasNewlyActiveTopic := s.topics.buildMessage(now)
	s.mu.Unlock()
	if !message.IsFull && len(message.Topics) == 0 && now >= s.pollUntil && now < s.nextHeartbeat {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	message.Node, s.nextHeartbeat = s.node, now.Add(heartbeatInterval-syncInterval/2)
	isDelivered := s.exchangeMessages(ctx, Request{Report: encodeJSON(message)})
	if isDelivered && hasNewlyActiveTopic {
		_ = s.clusterStore.Hint(ctx, hintTopic) // Otherwise idle nodes learn at their next heartbeat.
	}
	if isDelivered && s.leader != nil {
		s.sendPlans(ctx)
	}
}

func (s *Syncer) sendPlans(ctx context.Context) {
	if bridge := &s.leader.bridge; bridge.isDue(monotime.Now()) {
		bridge.syncRecords(ctx, s.clusterStore, s.leader.getGroups())
	}
	now := monotime.Now()
	s.mu.Lock()
	plans := s.leader.buildPlans(now, s.topics.byName)
	s.mu.Unlock()
	if len(plans) > 0 {
		s.pollUntil = now.Add(pollDuration)
		s.exchangeMessages(ctx, Request{Plans: plans})
	}
}

// exchangeMessages sends a request and handles the response. It reports whether
// the request's messages were delivered.
func (s *Syncer) exchangeMessages(ctx context.Context, request Request) (isDelivered bool) {
	s.sequence++
	request.Node, request.Sequence = s.node, s.sequence
	response, err := s.broker.Exchange(ctx, request)
	now := monotime.Now()
	if s.sequence > 1 {
		s.recovery.recordStatus(now, response.Status)
	}
	if err != nil {
		s.sequence++ // Breaks the session. The cluster's heartbeat reports the error.
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.topics.view.IsUnreachable = err != nil
	if err != nil || response.Status != SessionContinued {
		s.topics.needsFullMessage, s.leader = true, nil
		if response.IsLeader {
			s.leader = newLeader(now, s.recovery, response.IdleTimes)
		}
		return false
	}
	for _, encoded := range response.Reports {
		if message, ok := decodeJSON[reportMessage]([]byte(encoded)); ok {
			s.leader.receiveReport(now, message)
		}
	}
	for _, encoded := range response.Plans {
		if message, ok := decodeJSON[planMessage]([]byte(encoded)); ok {
			s.topics.applyMessage(now, message, response.IsLeader)
		}
	}
	return true
}
