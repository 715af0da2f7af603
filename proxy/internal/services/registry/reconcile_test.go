package registry

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tidegate/tidegate/proxy/internal/cluster/membership"
	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/source"
)

func TestReconcile_EvictsInstanceWithoutHeartbeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startNode(t, store.NewMemoryStore(), "a", nil)
		id := mustRecordHeartbeat(t, r, Heartbeat{Application: "shop", Instance: "one"})
		for _, step := range []struct {
			wait   time.Duration
			status Status
		}{{15 * time.Second, Up}, {time.Second, Offline}, {599 * time.Second, Offline}, {time.Second, ""}} {
			time.Sleep(step.wait)
			assert.Equal(t, step.status, getStatus(r, id))
		}
		assert.Len(t, getEventMessages(r, "instance.left"), 1)
	})
}

// Discoveries and aggregates read only the changed instances, and must reach the
// same result as a full scan.
func TestDiscoveryAndAggregate_MatchFullScan(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		r, g := newTestRegistry(t, store.NewMemoryStore(), "a", ""), new(gauge.Gauge)
		r.TrySync(t.Context())
		discovery, aggregate := r.NewDiscovery("SHOP"), r.NewAggregate("shop", "load", source.NewAggregator(source.NewFeed(g, config.Transforms{}), "sum"))
		for range 20 {
			mustRecordHeartbeat(rt, r, Heartbeat{
				Application: rapid.SampledFrom([]string{"shop", "Shop", "mail"}).Draw(rt, "application"), Interval: membership.Interval(time.Hour),
				Instance: rapid.StringMatching("[ab]").Draw(rt, "instance"), IsStopping: rapid.IntRange(0, 3).Draw(rt, "goodbye") == 0,
				Host: rapid.SampledFrom([]string{"", "127.0.0.1", "127.0.0.2"}).Draw(rt, "host"), Port: "9",
				Metrics: rapid.SampledFrom([]Metrics{nil, {"load": 1}, {"load": 10}}).Draw(rt, "figures"),
			})
			instances := r.ListInstances()
			if rapid.Bool().Draw(rt, "skip") {
				continue
			}
			sum, expected, actual := 0.0, map[string]bool{}, map[string]bool{}
			for _, i := range instances {
				if i.Application != "mail" {
					sum, expected[i.Host] = sum+i.Metrics["load"], true
				}
			}
			delete(expected, "")
			servers, _, _ := discovery.Update(t.Context())
			for _, server := range servers {
				actual[server.Hostname()] = true
			}
			require.Equal(rt, expected, actual)
			if err := aggregate.Update(); sum == 0 {
				require.Error(rt, err)
			} else {
				require.Equal(rt, sum, g.Read().Value)
			}
		}
	})
}
