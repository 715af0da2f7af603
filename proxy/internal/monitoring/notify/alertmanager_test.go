package notify

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

// An alertStore keeps alerts as Alertmanager does: by label set, until endsAt.
type alertStore struct {
	mu            sync.Mutex
	alerts        map[string]postableAlert
	serverRemoved atomic.Bool
}

// startNode returns the journal of a node that sends to the store. Only the lease
// holder also receives its events as cluster events.
func (s *alertStore) startNode(t *testing.T, name string, isLeaseHolder bool) *event.Journal {
	n := startNotifier(t, `type = "alertmanager", events = "*"`, func(_ context.Context, e event.Event) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.alerts == nil {
			s.alerts = map[string]postableAlert{}
		}
		alert := buildAlert(e, nil, time.Now())
		s.alerts[fmt.Sprint(alert.Labels)] = alert
		return nil
	})
	journal, d := event.NewJournal(name), NewDispatcher(name)
	d.Configure([]*Notifier{n}, Lookups{
		HasServer: func(_, _ string) bool { return !s.serverRemoved.Load() }, GetLiveEvents: journal.Events,
	})
	var clusterEvents <-chan event.Event
	if isLeaseHolder {
		clusterEvents = journal.Subscribe(t.Context())
	}
	go d.Dispatch(t.Context(), clusterEvents, journal.Subscribe(t.Context()))
	return journal
}

// getFiring returns one label of each firing alert, sorted.
func (s *alertStore) getFiring(label string) (values []string) {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, alert := range s.alerts {
		if alert.EndsAt.After(time.Now()) {
			values = append(values, alert.Labels[label])
		}
	}
	slices.Sort(values)
	return values
}

func newRungEvent(kind event.Kind, rung float64) event.Event {
	return event.Event{Kind: kind, Subject: "disk", Details: map[string]any{"rung": rung}}
}

func TestAlertmanager_EachRungReplacesThePrevious(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var store alertStore
		journal := store.startNode(t, "a", true)
		for _, step := range []struct {
			event    event.Event
			expected []string
		}{
			{newRungEvent("alert.raised", 80), []string{"80"}},
			{newRungEvent("alert.raised", 5e6), []string{"5000000"}},
			{newRungEvent("alert.reminder", 5e6), []string{"5000000"}},
			{newRungEvent("alert.lowered", 90), []string{"90"}},
			{newRungEvent("alert.cleared", 85), nil}, // A reload has changed the ladder.
		} {
			journal.Record(step.event)
			assert.Equal(t, step.expected, store.getFiring("rung"))
			time.Sleep(2 * alertLifetime)
			assert.Equal(t, step.expected, store.getFiring("rung"))
		}
	})
}

func TestAlertmanager_NodeResolvesOnlyItsOwnAlert(t *testing.T) {
	for _, definition := range event.ListDefinitions() {
		kind, c := definition.Kind, definition.Condition
		if kind != c.Start {
			continue
		}
		synctest.Test(t, func(t *testing.T) {
			var store alertStore
			a, b := store.startNode(t, "a", false), store.startNode(t, "b", true)
			a.Record(event.Event{Kind: c.Start, Subject: "shop"})
			b.Record(event.Event{Kind: c.Start, Subject: "shop"})
			time.Sleep(2 * alertLifetime)
			assert.Equal(t, []string{"a", "b"}, store.getFiring("node"), kind)
			b.Record(event.Event{Kind: c.End, Subject: "shop"})
			assert.Equal(t, []string{"a"}, store.getFiring("node"), kind)
			a.Record(event.Event{Kind: c.End, Subject: "shop"})
			assert.Empty(t, store.getFiring("node"), kind)
		})
	}
}

func TestAlertmanager_ServerAlertLastsUntilUpOrRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var store alertStore
		journal := store.startNode(t, "a", true)
		for _, step := range [][2]string{{"server.down", "x:80"}, {"server.down", "y:80"}, {"server.up", "x:80"}} {
			journal.Record(event.Event{Kind: event.Kind(step[0]), Subject: "shop", Details: map[string]any{"server": step[1]}})
		}
		time.Sleep(2 * alertLifetime)
		assert.Equal(t, []string{"y:80"}, store.getFiring("server"))
		store.serverRemoved.Store(true)
		time.Sleep(alertLifetime + resendInterval)
		assert.Empty(t, store.getFiring("server"))
	})
}

func TestAlertmanager_EachOtherEventIsItsOwnAlert(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var store alertStore
		journal := store.startNode(t, "a", true)
		for _, status := range []string{"RESTRICTED", "DOWN"} {
			journal.Record(event.Event{Kind: "instance.status", Subject: "shop/1", Details: map[string]any{"status": status}})
		}
		assert.Equal(t, []string{"shop/1", "shop/1"}, store.getFiring("subject"))
	})
}
