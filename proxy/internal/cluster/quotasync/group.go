package quotasync

import (
	"encoding/json"
	"slices"

	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// A participant is one topic of one node, as the leader knows it.
type participant struct {
	node, topic string
	formerNames []string
	isLegacy    bool // See legacyBridge.
	report      json.RawMessage
	lastPlan    json.RawMessage
	activeUntil monotime.Instant
}

func (p *participant) getID() string { return p.node + " " + p.topic }

// A group is the participants that share one limit. They have one topic name,
// except after a rename, which reaches nodes at different times.
type group struct {
	participants map[string]*participant // By ID.
	activeUntil  monotime.Instant
}

// groupParticipants returns the groups by the first of their names in sort order.
func groupParticipants(participants []*participant) map[string]*group {
	parents := map[string]string{} // A disjoint-set forest of names.
	findRoot := func(name string) string {
		for parents[name] != "" {
			name = parents[name]
		}
		return name
	}
	for _, p := range participants {
		for _, name := range p.formerNames {
			if roots := []string{findRoot(name), findRoot(p.topic)}; roots[0] != roots[1] {
				parents[slices.Max(roots)] = slices.Min(roots)
			}
		}
	}
	groups := map[string]*group{}
	for _, p := range participants {
		name := findRoot(p.topic)
		if groups[name] == nil {
			groups[name] = &group{participants: map[string]*participant{}}
		}
		g := groups[name]
		g.participants[p.getID()], g.activeUntil = p, max(g.activeUntil, p.activeUntil)
	}
	return groups
}
