package jobqueue

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestDeliveryThrottle_StartsSlowlyGrowsAndBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		areGatesOpen := true
		p := newDeliveryThrottle(func() bool { return areGatesOpen })
		second := func() (delivered int) {
			for range 100 {
				time.Sleep(10 * time.Millisecond)
				room := p.CountFreeSlots()
				p.RecordStarts(room)
				for range room {
					p.increaseRate()
					delivered++
				}
			}
			return delivered
		}
		require.InDelta(t, 13, second(), 2)
		var fast int
		for range 9 {
			fast = second()
		}
		require.Greater(t, fast, 500)

		areGatesOpen = false
		require.Zero(t, second())
		areGatesOpen = true
		require.InDelta(t, 0.83, float64(second())/float64(fast), 0.1, "it resumes at half the rate, and grows from there")

		time.Sleep(2 * idleReset)
		require.InDelta(t, 13, second(), 2)
	})
}
