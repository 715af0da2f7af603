package workerpool

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

type runnerFunc func()

func (f runnerFunc) Run() { f() }

// synctest.Test also fails if a worker outlives Close.
func TestPool_BlockedTasksDelayNoOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const taskCount = 2 * maxIdleWorkers
		var pool Pool
		var startedCount atomic.Int64
		unblock := make(chan struct{})
		runner := runnerFunc(func() {
			startedCount.Add(1)
			<-unblock
		})
		for range taskCount {
			pool.Submit(&Task{Runner: runner})
		}
		synctest.Wait()
		require.EqualValues(t, taskCount, startedCount.Load())

		close(unblock)
		synctest.Wait()
		require.Len(t, pool.idleWorkers, maxIdleWorkers)

		pool.Close()
		pool.Submit(&Task{Runner: runner})
		synctest.Wait()
		require.EqualValues(t, taskCount+1, startedCount.Load())
	})
}
