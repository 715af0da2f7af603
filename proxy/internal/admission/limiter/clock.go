package limiter

import (
	"time"

	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// A clock gives a limiter its time, in seconds. The simulation replaces it.
type clock interface {
	getNow() float64 // Monotonic.
	getWallTime() float64
	// callAfter calls f on another goroutine. A limiter always passes the same f,
	// and has at most one call pending.
	callAfter(seconds float64, f func())
}

type systemClock struct {
	start monotime.Instant
	timer *time.Timer
}

func newSystemClock() *systemClock { return &systemClock{start: monotime.Now()} }

func (c *systemClock) getNow() float64 { return float64(monotime.Now()-c.start) / float64(time.Second) }

func (*systemClock) getWallTime() float64 {
	return float64(time.Now().UnixNano()) / float64(time.Second)
}

func (c *systemClock) callAfter(seconds float64, f func()) {
	if delay := time.Duration(seconds * float64(time.Second)); c.timer == nil {
		c.timer = time.AfterFunc(delay, f)
	} else {
		c.timer.Reset(delay)
	}
}
