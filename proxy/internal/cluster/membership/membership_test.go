package membership

import (
	"context"
	"encoding/json"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
	"github.com/tidegate/tidegate/proxy/internal/platform/periodic"
)

// startMembership runs a membership until the synctest bubble's test ends.
func startMembership(t *testing.T, clusterStore store.Store, node string) *Membership {
	m := New(clusterStore, node, event.NewJournal(node), func([]store.Entry[Report]) {})
	go m.Run(t.Context())
	return m
}

// startHeartbeats publishes a report every second until ctx ends.
func startHeartbeats(ctx context.Context, m *Membership) {
	report := Report{StartedAt: time.Now(), Interval: Interval(time.Second)}
	go periodic.RunImmediately(ctx, time.Second, func() { m.PublishReport(report, time.UTC) })
}

func TestMembership_ReportsLastingNameConflictOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clusterStore := store.NewMemoryStore()
		other, older := startMembership(t, clusterStore, "other"), startMembership(t, clusterStore, "edge")
		startHeartbeats(t.Context(), other)
		olderCtx, stopOlder := context.WithCancel(t.Context())
		startHeartbeats(olderCtx, older)
		time.Sleep(1500 * time.Millisecond)
		newer := startMembership(t, clusterStore, "edge")
		startHeartbeats(t.Context(), newer)
		time.Sleep(conflictGracePeriod / 2)
		assert.Empty(t, older.journal.Events(), "it may be a rolling restart")
		time.Sleep(2 * conflictGracePeriod)
		for _, m := range []*Membership{older, newer} {
			require.Len(t, m.journal.Events(), 1)
			assert.EqualValues(t, "cluster.name_clash", m.journal.Events()[0].Kind)
		}
		assert.Empty(t, other.journal.Events())

		stopOlder()
		older.Leave()
		for range 50 {
			time.Sleep(100 * time.Millisecond)
			_, exists := other.reports.Get("edge")
			require.True(t, exists, "the newer process still has the name")
		}
	})
}

func TestPublishReport_AdaptsPollIntervalToHeartbeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := startMembership(t, store.NewMemoryStore(), "a")
		for _, interval := range []time.Duration{time.Minute, 120 * time.Millisecond} {
			m.PublishReport(Report{Interval: Interval(interval)}, time.UTC)
			var maxAge time.Duration
			for range 1000 {
				time.Sleep(time.Millisecond)
				maxAge = max(maxAge, time.Since(m.reports.SyncStatus().LastSyncAt))
			}
			assert.InDelta(t, min(interval/3, maxPollInterval), maxAge, float64(time.Millisecond))
		}
	})
}

func TestMajority_FindsMinorityAndTiedValues(t *testing.T) {
	nodes := []*Node{
		{Version: "2", ConfigHash: "a", Plugins: map[string]PluginVersion{"policy": {SHA256: "x"}}},
		{Version: "2", ConfigHash: "a", Plugins: map[string]PluginVersion{"policy": {SHA256: "y"}}},
		{Version: "1", ConfigHash: "a"},
	}
	majority := Majority{}
	for _, node := range nodes {
		majority.AddNode(node)
	}
	for index, expected := range [][]string{{"plugins"}, {"plugins"}, {"version"}} {
		assert.Equal(t, expected, majority.FindDifferences(nodes[index]))
	}
}

func TestInterval_AcceptsDurationsAndSeconds(t *testing.T) {
	for _, input := range []string{`2.5`, `"2.5"`, `"2500ms"`, `"2.5\u0073"`} {
		var actual Interval
		require.NoError(t, json.Unmarshal([]byte(input), &actual))
		assert.Equal(t, Interval(2500*time.Millisecond), actual, input)
	}
}
