package quotasync_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
	"github.com/tidegate/tidegate/proxy/internal/platform/periodic"
)

var legacyTable = store.Table{Name: "shares"}

// publishLegacyReport writes what a saturated node of the previous release writes, in
// every round until stop is called.
func publishLegacyReport(s *simulation, permits int) (stop func()) {
	value := fmt.Appendf(nil, `{"active":true,"report":{"total":{"arrived":[0,0,90,0],"returned":20,"refused":50,"samples":20,`+
		`"seconds":40,"log_sum":13.8,"log_squares":9.6},"permits":%d,"in_use":%[1]d,"waiting":9,"long_held":0,`+
		`"claims":[{"rank":2,"permits":45}]}}`, permits)
	ctx, stop := context.WithCancel(s.t.Context())
	go periodic.RunImmediately(ctx, 50*time.Millisecond, func() {
		_, err := s.broker.Sync(ctx, legacyTable, store.Cursor{}, store.Record{Key: "limit:shop old", Value: value, TTL: 1500 * time.Millisecond})
		assert.NoError(s.t, err)
	})
	return stop
}

// readBridgedClaims returns the permits that each node of this release claims, as a
// node of the previous release reads them.
func readBridgedClaims(s *simulation) (claims []float64) {
	changes, err := s.broker.Sync(s.t.Context(), legacyTable, store.Cursor{})
	require.NoError(s.t, err)
	for _, record := range changes.Records {
		var decoded struct {
			Report struct{ Claims []struct{ Permits float64 } }
		}
		require.NoError(s.t, json.Unmarshal(record.Value, &decoded))
		if node, ok := strings.CutPrefix(record.Key, "limit:shop "); ok && node != "old" {
			claims = append(claims, decoded.Report.Claims[0].Permits)
		}
	}
	return claims
}

func TestLegacyBridge_SharesLimitWhileLegacyNodeIsPresent(t *testing.T) {
	runSimulation(t, slowService, func(t *testing.T, s *simulation) {
		stop := publishLegacyReport(s, 12)
		s.startNodes(12, 20, 20)
		time.Sleep(2 * time.Second)
		assert.Equal(t, []int{0, 0}, s.getPermits(), "the legacy node has released no permits")
		assert.Len(t, readBridgedClaims(s), 2)

		stop()
		stop = publishLegacyReport(s, 4)
		time.Sleep(20 * time.Second)
		assertSaturated(t, s, 8, 10*time.Second)
		assert.InEpsilonSlice(t, []float64{43, 43}, readBridgedClaims(s), 0.35)

		stop()
		time.Sleep(5 * time.Second)
		assertSaturated(t, s, 12, 10*time.Second)
		assert.Empty(t, readBridgedClaims(s))
	})
}

func TestLegacyBridge_LegacyNodeWithHigherLimitDoesNotStarveOthers(t *testing.T) {
	runSimulation(t, slowService, func(t *testing.T, s *simulation) {
		publishLegacyReport(s, 100)
		s.startNodes(12, 20)
		time.Sleep(20 * time.Second)
		assert.InDelta(t, 6, s.getPermits()[0], 1)
	})
}
