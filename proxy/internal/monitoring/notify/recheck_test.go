package notify

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

func TestDispatcher_ResendsConditionThatAnotherNodeStillHas(t *testing.T) {
	// Each event is "NODE KIND". With a "+" it is also a cluster event, rather than a duplicate.
	for name, c := range map[string]struct{ events, expected string }{
		"a still has it": {"+b alert.raised,a alert.raised,+b alert.cleared", "b alert.raised,b alert.cleared,a alert.raised"},
		"both recover":   {"+b gate.closed,a gate.closed,+b gate.opened,a gate.opened", "b gate.closed,b gate.opened"},
		"b has it again": {"+a gate.closed,b gate.closed,+b gate.opened,+b gate.closed", "a gate.closed,b gate.opened,b gate.closed"},
		"a has reloaded": {"+b gate.closed,a gate.closed,a config.reloaded,+b gate.opened", "b gate.closed,b gate.opened"},
	} {
		synctest.Test(t, func(t *testing.T) {
			sent := make(chan string, 10)
			n := startNotifier(t, `type = "slack"`, func(_ context.Context, e event.Event) error {
				sent <- e.Node + " " + string(e.Kind)
				return nil
			})
			journal, d := event.NewJournal("b"), NewDispatcher("b")
			d.Configure([]*Notifier{n}, Lookups{GetLiveEvents: journal.Events})
			for text := range strings.SplitSeq(c.events, ",") {
				text, isClusterEvent := strings.CutPrefix(text, "+")
				node, kind, _ := strings.Cut(text, " ")
				e := event.Event{ID: time.Now().String(), Time: time.Now(), Node: node, Kind: event.Kind(kind), Subject: "disk"}
				journal.Merge(e)
				if isClusterEvent {
					d.dispatchClusterEvent(e)
				}
				time.Sleep(time.Second)
			}
			time.Sleep(time.Hour)
			var actual []string
			for len(sent) > 0 {
				actual = append(actual, <-sent)
			}
			assert.Equal(t, c.expected, strings.Join(actual, ","), name)
		})
	}
}
