package eventlog

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

func TestReplicator_ReplicatesAllEventsAndDispatchesEachChangeOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clusterStore, outbox := store.NewMemoryStore(), event.NewJournal("outbox")
		journals := map[string]*event.Journal{"a": event.NewJournal("a"), "b": event.NewJournal("b")}
		for node, journal := range journals {
			go NewReplicator(clusterStore, node, journal, outbox).Run(t.Context())
		}
		recordOn := func(node string) {
			journals[node].Record(event.Event{Kind: event.GateClosed, Subject: "busy"})
			time.Sleep(time.Second)
		}
		time.Sleep(time.Second)
		recordOn("a")
		recordOn("b")
		assert.Len(t, outbox.Events(), 1, "both nodes reported the same change")
		recordOn("b")
		assert.Len(t, outbox.Events(), 2, "a node's second event is a new change")
		time.Sleep(dedupWindow)
		recordOn("a")
		assert.Len(t, outbox.Events(), 3, "the earlier events are outside dedupWindow")
		for node, journal := range journals {
			assert.Len(t, journal.Events(), 4, node)
		}
	})
}
