// Package taskgroup runs groups of goroutines.
package taskgroup

import (
	"context"
	"sync"
)

// RunAll calls each task with ctx in its own goroutine, and waits for all of them.
func RunAll(ctx context.Context, tasks ...func(context.Context)) {
	var running sync.WaitGroup
	for _, task := range tasks {
		running.Go(func() { task(ctx) })
	}
	running.Wait()
}
