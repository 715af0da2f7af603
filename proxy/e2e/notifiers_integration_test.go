//go:build integration

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

// This test waits for the real delay of 20 s.
func TestWebhook_ReportsNodeThatHasNotRecovered(t *testing.T) {
	t.Parallel()
	notifications := make(chan string, 10)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		notifications <- gjson.GetBytes(body, "node").Str + " " + gjson.GetBytes(body, "kind").Str
	}))
	defer hook.Close()
	waitForNotification := func(expected string) {
		testkit.WaitUntil(t, "the webhook receives "+expected, func() bool { return len(notifications) > 0 })
		assert.Equal(t, expected, <-notifications)
	}
	redis, statsA, statsB := redistest.Start(t), startStatsService(t, "0"), startStatsService(t, "0")
	startNode := func(name string, stats *statsService) *nodetest.Node {
		return nodetest.Start(t, fmt.Sprintf(`
			gauge.disk = { source = "json", url = %q, path = "@this", every = "20ms" }
			alert.disk = { gauge = "disk", ladder = [80] }
			notifier.hook = { type = "webhook", url = %q, events = ["alert.*"] }`, stats.URL, hook.URL)+formatClusterSection(redis.URL(), name))
	}
	a := startNode("a", statsA)
	startNode("b", statsB)

	statsB.body.Store("99")
	waitForNotification("b alert.raised")
	statsA.body.Store("99")
	waitForEventCount(t, a, "alert.raised", 2)
	statsB.body.Store("0")
	waitForNotification("b alert.cleared")
	waitForNotification("a alert.raised")
	statsA.body.Store("0")
	waitForNotification("a alert.cleared")
}
