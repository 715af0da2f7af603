package registry

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/cluster/membership"
	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
)

func TestEventThrottler_SummarizesExcessTransitions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startNode(t, store.NewMemoryStore(), "a", nil)
		sendHeartbeats := func(every time.Duration) {
			for i := range maxEventsPerHour + 50 {
				mustRecordHeartbeat(t, r, Heartbeat{Application: "shop", Instance: strconv.Itoa(i), Interval: membership.Interval(every)})
			}
		}
		time.Sleep(time.Second)
		sendHeartbeats(time.Second)
		time.Sleep(10 * time.Second)
		sendHeartbeats(time.Hour)
		mustRecordHeartbeat(t, r, Heartbeat{Application: "mail", Instance: "failing"})
		time.Sleep(time.Second)
		mustRecordHeartbeat(t, r, Heartbeat{Application: "shop", Instance: "0", IsStopping: true})
		time.Sleep(time.Minute)

		messages := getEventMessages(r, "instance.status")
		require.Len(t, messages, 2*maxEventsPerHour+4)
		assert.ElementsMatch(t, []string{
			"Instance failing of mail is OFFLINE.",
			"Further instances that are UP: 51 in a minute.",
			"Further instances of shop that are OFFLINE: 50 in a minute.",
			"Further instances of shop that are UP: 250 in a minute.",
		}, messages[2*maxEventsPerHour:])
		assert.Equal(t, []string{"Further instances that are gone: 1 in a minute."}, getEventMessages(r, "instance.left"))

		time.Sleep(time.Hour)
		mustRecordHeartbeat(t, r, Heartbeat{Application: "shop", Instance: "late"})
		time.Sleep(time.Second)
		assert.Contains(t, getEventMessages(r, "instance.status"), "Instance late of shop is UP.")
	})
}
