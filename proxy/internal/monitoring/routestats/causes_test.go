package routestats_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/routestats"
)

func TestCauses_ExpireAfterRefusalsStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var causes routestats.Causes
		shed := exchange.Verdict{Action: exchange.Shed, Gate: "busy", Reason: "too much", Gauge: "backlog", Value: 60, Threshold: 50}
		for range 30 {
			for _, verdict := range []exchange.Verdict{shed, {}} {
				ex := exchange.New()
				ex.Route, ex.Verdict = "shop", verdict
				ex.OnFinish(&causes, 0)
				ex.Finish()
			}
			time.Sleep(100 * time.Millisecond)
		}
		require.Len(t, causes.Current(), 1)
		assert.Equal(t, "busy has shed 30 requests in 3s, most recently on route shop: too much (backlog is 60 against 50).", causes.Current()[0].Sentence)
		time.Sleep(11 * time.Second)
		assert.Empty(t, causes.Current())
	})
}
