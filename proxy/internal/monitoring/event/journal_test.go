package event_test

import (
	"context"
	"encoding/json"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

func TestJournal_KeepsLatestEventsAndNeverBlocksOnSubscriber(t *testing.T) {
	j := event.NewJournal("edge-1")
	ctx, cancel := context.WithCancel(t.Context())
	unread := j.Subscribe(ctx)
	for i := range event.MaxEvents + 10 {
		j.Record(event.Event{Subject: strconv.Itoa(i)})
	}
	events := j.Events()
	require.Len(t, events, event.MaxEvents)
	assert.Equal(t, "10", events[0].Subject)
	assert.Equal(t, "edge-1", events[0].Node)
	assert.Equal(t, "0", (<-unread).Subject)
	cancel()
}

func TestSubscribe_DeliversBurstInOrder(t *testing.T) {
	const burst = 2 * event.MaxEvents
	j := event.NewJournal("edge-1")
	ctx, cancel := context.WithCancel(t.Context())
	events := j.Subscribe(ctx)
	record := func() {
		for i := range burst {
			j.Record(event.Event{Subject: strconv.Itoa(i)})
		}
	}
	record()
	go record()
	for i := range 2 * burst {
		require.Equal(t, strconv.Itoa(i%burst), (<-events).Subject)
	}
	cancel()
	_, isOpen := <-events
	assert.False(t, isOpen)
}

func TestMerge_DeduplicatesAndSortsByTime(t *testing.T) {
	j := event.NewJournal("edge-1")
	j.Record(event.Event{Subject: "ours"})
	remote := event.Event{ID: "x", Time: time.Now().Add(-time.Minute), Subject: "theirs"}
	j.Merge(remote)
	j.Merge(remote)
	require.Len(t, j.Events(), 2)
	assert.Equal(t, remote, j.Events()[0])
}

func TestEvent_FlattensDetailsWithoutOverwritingMembers(t *testing.T) {
	e := event.Event{ID: "a", Time: time.Unix(0, 0).UTC(), Kind: "alert.raised", Details: map[string]any{"rung": 55.0, "kind": "forged"}}
	data, err := json.Marshal(e)
	require.NoError(t, err)
	assert.JSONEq(t, `{"id":"a","time":"1970-01-01T00:00:00Z","kind":"alert.raised","subject":"","node":"","message":"","rung":55}`, string(data))

	var decoded event.Event
	require.NoError(t, json.Unmarshal(data, &decoded))
	delete(e.Details, "kind")
	assert.Equal(t, e, decoded)
}
