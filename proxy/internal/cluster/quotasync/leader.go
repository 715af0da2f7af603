package quotasync

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/quota"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

const (
	// nodeTimeout is the time after which a node that does not report is evicted, and
	// its shares go to the others.
	nodeTimeout = 3 * time.Second
	// recoveryDelay is the time that all nodes get to reconnect after the leader has
	// lost Redis, or Redis its data.
	recoveryDelay = 5 * time.Second
)

// A recovery has the times until which a leader waits for other nodes to reconnect.
type recovery struct {
	evictAfter monotime.Instant // Before it, a missing report may be caused by Redis.
	grantAfter monotime.Instant // Before it, nodes whose sessions Redis has lost may hold shares.
}

// recordStatus takes the status of any exchange but a node's first.
func (r *recovery) recordStatus(now monotime.Instant, status SessionStatus) {
	if status == SessionBroken || status == SessionUnknown {
		r.evictAfter = now.Add(recoveryDelay)
	}
	if status == SessionUnknown {
		r.grantAfter = now.Add(recoveryDelay)
	}
}

// A leader is the state of one term, on the node that holds the lease.
type leader struct {
	nodes     map[string]*nodeState
	recovery  recovery
	changedAt monotime.Instant // When a node or a topic was last added or removed.
	planners  map[string]planner
	bridge    legacyBridge
}

type nodeState struct {
	lastSeen monotime.Instant
	topics   map[string]*participant // Nil until the node's first full report.
}

func newLeader(now monotime.Instant, r recovery, idleTimes map[string]time.Duration) *leader {
	l := &leader{nodes: map[string]*nodeState{}, recovery: r, planners: map[string]planner{}}
	for id, idleTime := range idleTimes {
		l.nodes[id] = &nodeState{lastSeen: now.Add(-idleTime)}
	}
	return l
}

func (l *leader) receiveReport(now monotime.Instant, message reportMessage) {
	node := cmp.Or(l.nodes[message.Node], &nodeState{})
	node.lastSeen = now
	l.nodes[message.Node] = node
	if message.IsStopping {
		delete(l.nodes, message.Node)
		l.changedAt = now
	}
	if message.IsFull {
		previous := node.topics
		node.topics, l.changedAt = map[string]*participant{}, now
		for name, report := range message.Topics {
			node.topics[name] = cmp.Or(previous[name], &participant{node: message.Node, topic: name})
			node.topics[name].formerNames = report.FormerNames
		}
	}
	for name, report := range message.Topics {
		if p := node.topics[name]; p != nil {
			if !report.IsUnchanged {
				p.report = report.Report
			}
			if report.IsActive {
				p.activeUntil = now.Add(activeTimeout)
			}
		}
	}
}

// isComplete reports whether every node that may hold a share has reported it.
func (l *leader) isComplete(now monotime.Instant) bool {
	for _, node := range l.nodes {
		if node.topics == nil {
			return false
		}
	}
	return now >= l.recovery.grantAfter && l.bridge.hasRead
}

// getGroups returns the groups of all nodes' topics.
func (l *leader) getGroups() map[string]*group {
	participants := slices.Collect(maps.Values(l.bridge.participants))
	for _, node := range l.nodes {
		participants = slices.AppendSeq(participants, maps.Values(node.topics))
	}
	return groupParticipants(participants)
}

// buildPlans returns the value of Request.Plans.
func (l *leader) buildPlans(now monotime.Instant, localTopics map[string]Topic) map[string][]byte {
	encoded := map[string][]byte{}
	for id, node := range l.nodes {
		if now >= l.recovery.evictAfter && now.Sub(node.lastSeen) > nodeTimeout {
			delete(l.nodes, id)
			encoded[id], l.changedAt = nil, now
		}
	}
	plansByNode := l.planGroups(now, localTopics)
	for index, id := range slices.Sorted(maps.Keys(l.nodes)) {
		if plans := plansByNode[id]; plans != nil {
			message := planMessage{Topics: plans}
			if l.isComplete(now) {
				message.NodeCount, message.NodeIndex = len(l.nodes), index
			}
			encoded[id] = encodeJSON(message)
		}
	}
	return encoded
}

// planGroups returns the plans of the active groups, by node and topic name.
func (l *leader) planGroups(now monotime.Instant, localTopics map[string]Topic) map[string]map[string]json.RawMessage {
	isComplete, groups := l.isComplete(now), l.getGroups()
	if !isComplete {
		l.changedAt = now // Idle groups are planned once all nodes have reported.
	}
	hasChanged := isComplete && now.Sub(max(l.changedAt, l.bridge.changedAt)) < activeTimeout
	maps.DeleteFunc(l.planners, func(name string, _ planner) bool { return groups[name] == nil })
	plansByNode := map[string]map[string]json.RawMessage{}
	for name, g := range groups {
		if now >= g.activeUntil && !hasChanged {
			continue
		}
		var plans map[string]json.RawMessage
		if member, ok := localTopics[name].(planner); ok {
			plans = member.buildPlans(now, g.participants)
		} else if p := l.getPlanner(name); p != nil && isComplete {
			plans = p.buildPlans(now, g.participants)
		}
		for id, p := range g.participants {
			if plansByNode[p.node] == nil {
				plansByNode[p.node] = map[string]json.RawMessage{}
			}
			plansByNode[p.node][p.topic] = plans[id]
			if plans[id] != nil {
				p.lastPlan = plans[id]
			}
		}
	}
	return plansByNode
}

// getPlanner returns the planner of a fixed limit or a rate, which the leader plans
// even if its own configuration lacks the topic. It returns nil for other topics.
func (l *leader) getPlanner(name string) planner {
	switch {
	case l.planners[name] != nil:
	case strings.HasPrefix(name, PoolPrefix):
		l.planners[name] = &poolPlanner{}
	case strings.HasPrefix(name, RatePrefix):
		l.planners[name] = &ratePlanner{planner: quota.RatePlanner{MaxSharedCount: quota.MaxSharedRateBuckets}}
	case strings.HasPrefix(name, QuotaPrefix):
		l.planners[name] = &ratePlanner{planner: quota.RatePlanner{MaxSharedCount: quota.MaxSharedQuotaBuckets}}
	}
	return l.planners[name]
}
