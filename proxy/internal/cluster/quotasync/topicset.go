package quotasync

import (
	"slices"

	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/quota"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// maxFormerNames bounds the names that a renamed topic remembers.
const maxFormerNames = 4

// A topicSet is one node's topics, and which of them are due to report.
type topicSet struct {
	byName           map[string]Topic
	formerNames      map[string][]string
	reportUntil      map[string]monotime.Instant
	needsFullMessage bool
	view             quota.ClusterView
}

func (s *topicSet) replaceAll(now monotime.Instant, topics map[string]Topic) {
	previousNames := map[Topic][]string{}
	for name, topic := range s.byName {
		previousNames[topic] = append([]string{name}, s.formerNames[name]...)
	}
	s.byName, s.needsFullMessage = topics, true
	s.formerNames, s.reportUntil = map[string][]string{}, map[string]monotime.Instant{}
	for name, topic := range topics {
		names := slices.DeleteFunc(previousNames[topic], func(former string) bool { return topics[former] != nil })
		s.formerNames[name] = names[:min(len(names), maxFormerNames)]
		topic.poll(now, s.view) // Restricts a new topic before its first request.
	}
}

// buildMessage returns the reports that are due, and whether one of them is of a
// topic that other nodes may consider idle.
func (s *topicSet) buildMessage(now monotime.Instant) (message reportMessage, hasNewlyActiveTopic bool) {
	message = reportMessage{IsFull: s.needsFullMessage, Topics: map[string]topicReport{}}
	s.needsFullMessage = false
	for name, topic := range s.byName {
		isActive, wasDue := topic.poll(now, s.view), now < s.reportUntil[name]
		if isActive {
			s.reportUntil[name] = now.Add(activeTimeout)
		}
		if !isActive && !wasDue && !message.IsFull {
			continue
		}
		report := topicReport{IsActive: isActive, IsUnchanged: !message.IsFull && !topic.isReportDue(now)}
		if !report.IsUnchanged {
			report.Report = topic.buildReport(now)
		}
		if message.IsFull {
			report.FormerNames = s.formerNames[name]
		}
		message.Topics[name] = report
		hasNewlyActiveTopic = hasNewlyActiveTopic || !wasDue || message.IsFull
	}
	return message, hasNewlyActiveTopic
}

func (s *topicSet) applyMessage(now monotime.Instant, message planMessage, isLeader bool) {
	if message.NodeCount > 0 {
		s.view.NodeCount, s.view.NodeIndex = message.NodeCount, message.NodeIndex
	}
	for name, plan := range message.Topics {
		if topic := s.byName[name]; topic != nil {
			topic.applyPlan(now, plan, isLeader)
			s.reportUntil[name] = max(s.reportUntil[name], now.Add(pollDuration))
		}
	}
}

// isAwaitingPermits reports whether any fixed limit has yet to get a permit. A limit
// below the number of nodes does not count, since the node may never get one.
func (s *topicSet) isAwaitingPermits() bool {
	for _, topic := range s.byName {
		pool, ok := topic.(*poolTopic)
		if ok && pool.report.UsablePermits == 0 && pool.report.Limit >= max(s.view.NodeCount, 1) {
			return true
		}
	}
	return false
}

// isDrained reports whether no request holds or awaits a permit of a fixed limit.
func (s *topicSet) isDrained(now monotime.Instant) bool {
	for _, topic := range s.byName {
		if pool, ok := topic.(*poolTopic); ok {
			if report := pool.holder.Update(now, s.view); report.InUse+report.Waiting > 0 {
				return false
			}
		}
	}
	return true
}
