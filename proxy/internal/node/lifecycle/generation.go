// Package lifecycle keeps objects across configuration reloads, and binds, starts,
// drains and closes them in dependency order.
package lifecycle

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/platform/periodic"
)

// A Generation is the components, swap callbacks and tasks of one configuration.
// Filling it changes nothing that is running. It then gets either Activate or Discard.
// It is not safe for concurrent use.
type Generation struct {
	log      *slog.Logger
	previous *Generation     // Has no components at start-up and after Activate.
	retiring *sync.WaitGroup // Removed components that are closing. Shared by all generations.

	components    map[componentKey]*component
	ordered       []*component // Each after its dependencies.
	swapCallbacks [phaseCount][]func()
	tasks         []func(context.Context)

	cancelTasks  context.CancelFunc // Nil until Activate.
	runningTasks sync.WaitGroup
}

// NewGeneration returns an empty generation that will replace previous, which is nil
// at start-up. Errors of Close hooks are written to log.
func NewGeneration(previous *Generation, log *slog.Logger) *Generation {
	if previous == nil {
		previous = &Generation{retiring: new(sync.WaitGroup)}
	}
	return &Generation{log: log, previous: previous, retiring: previous.retiring, components: map[componentKey]*component{}}
}

// AddTask registers task to run from the end of this generation's swap until just
// before the next swap. It must return promptly when its context is cancelled.
func (g *Generation) AddTask(task func(context.Context)) { g.tasks = append(g.tasks, task) }

// AddPeriodicTask registers a task that calls tick after each interval.
func (g *Generation) AddPeriodicTask(interval time.Duration, tick func()) {
	g.AddTask(func(ctx context.Context) { periodic.Run(ctx, interval, tick) })
}

// Activate binds the new components and replaces the previous generation. If a Bind
// hook fails, it discards g and leaves the previous generation running.
func (g *Generation) Activate() error {
	added, removed := g.listMissingFrom(g.previous), g.previous.listMissingFrom(g)
	if err := bindComponents(added); err != nil {
		g.Discard()
		return err
	}
	g.previous.stopTasks()
	for _, callback := range slices.Concat(g.swapCallbacks[:]...) {
		callback()
	}
	for _, c := range removed {
		c.cancel()
	}
	g.retiring.Go(func() { g.closeComponents(removed) }) // A listener may take long to finish its requests.
	for _, c := range added {
		c.start(g.previous.components[c.key])
	}
	g.startTasks()
	g.previous = new(Generation) // These two lines release memory.
	clear(g.swapCallbacks[:])
	return nil
}

// Discard closes the new components of a generation that will not be activated.
func (g *Generation) Discard() { g.closeComponents(g.listMissingFrom(g.previous)) }

// Shutdown calls all Drain hooks concurrently with ctx, stops the tasks, and closes
// every component.
func (g *Generation) Shutdown(ctx context.Context) {
	var draining sync.WaitGroup
	for _, c := range g.ordered {
		if c.hooks.Drain != nil {
			draining.Go(func() { c.hooks.Drain(ctx) })
		}
	}
	draining.Wait()
	g.retiring.Wait() // The requests of a removed listener still use retained components.
	g.stopTasks()
	g.closeComponents(g.ordered)
}

// listMissingFrom returns the components of g that other does not have.
func (g *Generation) listMissingFrom(other *Generation) []*component {
	return slices.DeleteFunc(slices.Clone(g.ordered), func(c *component) bool { return other.components[c.key] == c })
}

func (g *Generation) startTasks() {
	var ctx context.Context
	ctx, g.cancelTasks = context.WithCancel(context.Background())
	for _, task := range g.tasks {
		g.runningTasks.Go(func() { task(ctx) })
	}
	g.tasks = nil
}

func (g *Generation) stopTasks() {
	if g.cancelTasks != nil {
		g.cancelTasks()
	}
	g.runningTasks.Wait()
}

func bindComponents(components []*component) error {
	for _, c := range components {
		if c.hooks.Bind == nil {
			continue
		}
		if err := c.hooks.Bind(); err != nil {
			return err
		}
	}
	return nil
}

// closeComponents closes each component before its dependencies.
func (g *Generation) closeComponents(components []*component) {
	for _, c := range slices.Backward(components) {
		if err := c.close(); err != nil {
			g.log.Warn("cannot close component", "type", c.key.valueType.String(), "name", c.key.name, "error", err)
		}
	}
}

// A Phase is a step of the swap. Every callback of one phase returns before the next
// phase begins, so a callback names what it depends on by its phase.
type Phase int

// The phases, in execution order.
const (
	PhaseConfigure Phase = iota // Components receive their new settings.
	PhaseConnect                // Configured components receive servers, quota topics and first gauge samples.
	PhaseObserve                // Policies and alerts start to observe gauges.
	PhaseEnforce                // Gates switch to their running policies.
	PhaseOverride               // Run-time overrides are applied on top of the settings.
	PhasePublish                // Pushed values reach the gates, and the node reports its new state.
	PhaseServe                  // New requests and jobs go to the new generation.
	phaseCount
)

// OnSwap registers callback, which cannot fail, for a phase of Activate. It runs after
// the previous generation's tasks have returned, and before new components start.
func (g *Generation) OnSwap(phase Phase, callback func()) {
	g.swapCallbacks[phase] = append(g.swapCallbacks[phase], callback)
}
