package lifecycle

import (
	"context"
	"log/slog"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A recorder collects the calls of hooks, swap callbacks and tasks.
type recorder struct {
	mu    sync.Mutex
	calls []string
}

func (r *recorder) record(call string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = append(r.calls, call)
}

// takeCalls waits until all goroutines are blocked, and returns and clears the calls.
func (r *recorder) takeCalls() []string {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	calls := r.calls
	r.calls = nil
	return calls
}

// addService adds a component that records its hooks, and whose Bind returns bindErr.
func (r *recorder) addService(g *Generation, name string, bindErr error) {
	g.GetOrCreateWithHooks(name, nil, func() (*int, Hooks) {
		return new(int), Hooks{
			Bind:  func() error { r.record("bind " + name); return bindErr },
			Start: func() { r.record("start " + name) },
			Run:   func(ctx context.Context) { <-ctx.Done(); r.record("stop " + name) },
			Close: func() error { r.record("close " + name); return nil },
		}
	})
}

func (r *recorder) addTask(g *Generation) {
	g.AddTask(func(ctx context.Context) { <-ctx.Done(); r.record("stop task") })
}

func newTestGeneration(previous *Generation) *Generation {
	return NewGeneration(previous, slog.New(slog.DiscardHandler))
}

func newInt() *int { return new(int) }

func TestGetOrCreate_RetainsOnlyEqualTypeNameAndIdentity(t *testing.T) {
	first := newTestGeneration(nil)
	unchanged, changed := first.GetOrCreate("a", []string{"x"}, newInt), first.GetOrCreate("b", 1, newInt)
	assert.Equal(t, "text", first.GetOrCreate("a", nil, func() string { return "text" }))
	assert.Same(t, unchanged, first.GetOrCreate("a", []string{"x"}, newInt))
	assert.Len(t, first.List[*int](), 2)
	require.NoError(t, first.Activate())

	second := newTestGeneration(first)
	assert.Same(t, unchanged, second.GetOrCreate("a", []string{"x"}, newInt))
	assert.NotSame(t, changed, second.GetOrCreate("b", 2, newInt))
	assert.True(t, second.IsRetained[*int]("a"))
	assert.False(t, second.IsRetained[*int]("b"))
	assert.False(t, second.IsRetained[string]("a"), "the second generation did not request it")
}

func TestGetOrCreateRenamed_MovesValueIfIdentityIsEqual(t *testing.T) {
	first := newTestGeneration(nil)
	value := first.GetOrCreate("old", 1, newInt)
	require.NoError(t, first.Activate())
	assert.Same(t, value, newTestGeneration(first).GetOrCreateRenamed("new", "old", 1, newInt))
	assert.NotSame(t, value, newTestGeneration(first).GetOrCreateRenamed("new", "old", 2, newInt))
}

func TestActivate_RunsStepsAndPhasesInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r recorder
		first := newTestGeneration(nil)
		r.addService(first, "retained", nil)
		r.addTask(first)
		require.NoError(t, first.Activate())
		assert.Equal(t, []string{"bind retained", "start retained"}, r.takeCalls())

		second := newTestGeneration(first)
		r.addService(second, "retained", nil)
		r.addService(second, "added", nil)
		second.OnSwap(PhaseServe, func() { r.record("serve") })
		second.OnSwap(PhaseConfigure, func() { r.record("configure") })
		assert.Empty(t, r.takeCalls(), "building must have no effects")
		require.NoError(t, second.Activate())
		assert.Equal(t, []string{"bind added", "stop task", "configure", "serve", "start added"}, r.takeCalls())

		third := newTestGeneration(second)
		r.addService(third, "added", nil)
		require.NoError(t, third.Activate())
		assert.Equal(t, []string{"stop retained", "close retained"}, r.takeCalls())
		third.Shutdown(t.Context())
	})
}

func TestActivate_BindErrorLeavesPreviousGenerationRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r recorder
		first := newTestGeneration(nil)
		r.addService(first, "retained", nil)
		r.addTask(first)
		require.NoError(t, first.Activate())
		defer first.Shutdown(t.Context())
		r.takeCalls()

		second := newTestGeneration(first)
		r.addService(second, "retained", nil)
		r.addService(second, "a", nil)
		r.addService(second, "b", syscall.EADDRINUSE)
		r.addService(second, "c", nil)
		second.OnSwap(PhaseConfigure, func() { r.record("configure") })
		require.ErrorIs(t, second.Activate(), syscall.EADDRINUSE)
		assert.Equal(t, []string{"bind a", "bind b", "close c", "close b", "close a"}, r.takeCalls())
	})
}

func TestActivate_RunsReplacementOnlyAfterReplacedReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r recorder
		release := make(chan struct{})
		var g *Generation
		for identity, run := range []func(context.Context){
			func(context.Context) { <-release },
			func(context.Context) { r.record("run replacement") },
		} {
			g = newTestGeneration(g)
			g.GetOrCreateWithHooks("", identity, func() (int, Hooks) { return 0, Hooks{Run: run} })
			require.NoError(t, g.Activate())
		}
		assert.Empty(t, r.takeCalls())
		close(release)
		assert.Equal(t, []string{"run replacement"}, r.takeCalls())
	})
}

func TestShutdown_DrainsConcurrentlyThenClosesInReverseOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r recorder
		first := newTestGeneration(nil)
		first.GetOrCreateWithHooks("removed", nil, func() (int, Hooks) {
			return 0, Hooks{Close: func() error { time.Sleep(3 * time.Second); r.record("close removed"); return nil }}
		})
		require.NoError(t, first.Activate())
		second := newTestGeneration(first)
		for _, name := range []string{"a", "b"} {
			r.addService(second, name, nil)
			second.GetOrCreateWithHooks(name, nil, func() (int, Hooks) {
				return 0, Hooks{Drain: func(context.Context) { time.Sleep(2 * time.Second); r.record("drain") }}
			})
		}
		r.addTask(second)
		require.NoError(t, second.Activate())
		r.takeCalls()

		second.Shutdown(t.Context())
		expected := []string{"drain", "drain", "close removed", "stop task", "stop b", "close b", "stop a", "close a"}
		assert.Equal(t, expected, r.takeCalls())
	})
}
