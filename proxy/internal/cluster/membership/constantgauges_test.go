package membership

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
)

func TestPublishReport_OmitsConstantGaugesThatOtherNodesStillList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clusterStore := store.NewMemoryStore()
		writer, reader := startMembership(t, clusterStore, "writer"), startMembership(t, clusterStore, "reader")
		report := Report{Interval: Interval(time.Second), AggregatedGauges: map[string]bool{"summed": true}}
		for index := range 20 {
			report.Gauges = map[string]float64{"idle": 0, "summed": 1, "busy": float64(index), "step": float64(index / 10)}
			if index < 10 {
				report.Gauges["stale"] = 7
			}
			writer.PublishReport(report, time.UTC)
			time.Sleep(time.Second)
			received, _ := reader.reports.Get("writer")
			require.Equal(t, report.Gauges, reader.MergeGauges(received), "heartbeat %d", index)
		}
		received, _ := reader.reports.Get("writer")
		assert.Equal(t, map[string]float64{"summed": 1, "busy": 19}, received.Item.Gauges)
	})
}
