// Package periodic calls a function at a fixed interval.
package periodic

import (
	"context"
	"time"
)

// Run calls f after each period, until ctx ends.
func Run(ctx context.Context, period time.Duration, f func()) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-ticker.C:
			f()
		}
	}
}

// RunImmediately is like Run, but also calls f before the first period.
func RunImmediately(ctx context.Context, period time.Duration, f func()) {
	if ctx.Err() == nil {
		f()
	}
	Run(ctx, period, f)
}
