// Package monotime reads the monotonic clock as an integer.
package monotime

import "time"

// An Instant is a reading of the monotonic clock. It costs half of time.Now
// and fits in an atomic.Int64. Only differences are meaningful; zero means unset.
type Instant int64

// epoch is a monotonic reading moved back to 1999, so that instants are positive
// also on the fake clock of tests, which starts in 2000.
var epoch = time.Now().Add(time.Until(time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC)))

// Now reads the monotonic clock.
func Now() Instant { return Instant(time.Since(epoch)) }

// Sub returns the time from earlier to i.
func (i Instant) Sub(earlier Instant) time.Duration { return time.Duration(i - earlier) }

// Add returns the instant d after i.
func (i Instant) Add(d time.Duration) Instant { return i + Instant(d) }

// Time converts i, for deadlines, without reading a clock.
func (i Instant) Time() time.Time { return epoch.Add(time.Duration(i)) }
