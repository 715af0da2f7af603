//go:build integration

package e2e

import (
	"context"
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/testkit/concurrencytest"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

// The released nodes' shares oscillate, so the bounds only distinguish one shared limit
// and rate from one per release, which would double them.
func TestRollingUpgrade_KeepsLimitAndRateShared(t *testing.T) {
	const limit, perSecond, window = 12, 20, 8 * time.Second
	var admittedCount atomic.Int64
	redis := redistest.Start(t)
	limited := concurrencytest.StartService(t, func(context.Context) { time.Sleep(200 * time.Millisecond) })
	metered := concurrencytest.StartService(t, func(context.Context) { admittedCount.Add(1) })
	config := fmt.Sprintf(`
shutdown = { drain_delay = "0s" }
upstream.limited = { servers = [%q], limit = %d, max_wait = "1s" }
upstream.metered = { servers = [%q], limit = "off" }
gate.quota = { type = "rate", rate = "%d/s" }
route = [{ upstream = "limited" }, { path = "/metered", upstream = "metered", gates = ["quota"] }]
`, limited.URL, limit, metered.URL, perSecond)
	var nodes []*nodetest.Node
	for _, name := range []string{"a", "b", "c"} {
		n := nodetest.New(t, config+formatClusterSection(redis.URL(), name))
		n.Binary, nodes = nodetest.BuildReleased(t), append(nodes, n)
		n.Start()
		concurrencytest.OfferLoad(t, 40, n.URL)
		concurrencytest.OfferLoad(t, perSecond, n.URL+"/metered")
	}
	for i, n := range nodes {
		n.Signal(syscall.SIGTERM)
		n.Wait()
		n.Binary = nodetest.BuildBinary(t)
		n.Start()
		time.Sleep(4 * time.Second)
		limited.TakeConcurrency()
		admittedCount.Store(0)
		time.Sleep(window)
		peak, mean := limited.TakeConcurrency()
		rate := float64(admittedCount.Load()) / window.Seconds()
		t.Logf("%d upgraded: peak %d, mean %.1f, %.1f requests a second", i+1, peak, mean, rate)
		assert.InEpsilon(t, limit, mean, 0.25)
		assert.InEpsilon(t, perSecond, rate, 0.25)
	}
}
