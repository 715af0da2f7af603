package host

import (
	"sync/atomic"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// A SimulatedClock replaces the clocks that guests read. It moves only when its owner calls AdvanceTo or a
// guest sleeps. Instances that start in the background read it too. A nil *SimulatedClock is the system's clock.
type SimulatedClock struct {
	WallEpoch time.Time // The wall time at which Now would be 0.
	now       atomic.Int64
}

// Now returns the monotonic time.
func (c *SimulatedClock) Now() monotime.Instant {
	if c == nil {
		return monotime.Now()
	}
	return monotime.Instant(c.now.Load())
}

// AdvanceTo moves the clock to instant, unless a guest's sleep has moved it further.
func (c *SimulatedClock) AdvanceTo(instant monotime.Instant) {
	c.now.Store(int64(max(c.Now(), instant)))
}

// GetWallTime returns the nanoseconds since the Unix epoch.
func (c *SimulatedClock) GetWallTime() int64 {
	if c == nil {
		return time.Now().UnixNano()
	}
	return c.WallEpoch.UnixNano() + c.now.Load()
}

func (c *SimulatedClock) sleep(duration time.Duration) {
	if c == nil {
		time.Sleep(duration)
		return
	}
	c.now.Add(int64(duration))
}
