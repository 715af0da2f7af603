package h2conn

import (
	"time"

	"golang.org/x/net/http2"

	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

const (
	// A peer may send maxOverheadBurst overhead frames at once, one more for each
	// overheadInterval, and overheadPerSentFrame for each HEADERS or DATA frame that it is sent.
	maxOverheadBurst     = 1000
	overheadInterval     = 10 * time.Millisecond
	overheadPerSentFrame = 4

	// A CONTINUATION frame or a window increment below minUsefulSize bytes is overhead.
	minUsefulSize = 1024
	// Resetting a stream before minStreamAge is overhead. Later resets are ordinary
	// cancellations, which are frequent under overload, and whose rate MaxStreams bounds.
	minStreamAge = 20 * time.Millisecond
)

// An overheadLimiter is a token bucket for frames that cost work and advance no request:
// PING, SETTINGS, PRIORITY, unknown and empty frames, early resets, and frames that provoke a
// reset. It stops the floods of CVE-2019-9511 to 9518, CVE-2023-44487 and CVE-2025-8671.
type overheadLimiter struct {
	usedCount  int64
	refilledAt monotime.Instant
}

func (l *overheadLimiter) refill(count int64) { l.usedCount = max(l.usedCount-count, 0) }

// countOverhead takes one token, and returns a connection error if there is none. The caller
// holds mu.
func (c *Conn) countOverhead(frameType http2.FrameType) error {
	const maxControlReplySize = frameHeaderSize + 8
	c.replySize += maxControlReplySize

	l := &c.overhead
	intervals := monotime.Now().Sub(l.refilledAt) / overheadInterval
	l.refilledAt = l.refilledAt.Add(intervals * overheadInterval)
	l.refill(int64(intervals))
	l.usedCount++
	if l.usedCount > maxOverheadBurst {
		return newConnError(http2.ErrCodeEnhanceYourCalm,
			"more than %d frames that advance no request; the last was %v", maxOverheadBurst, frameType)
	}
	return nil
}
