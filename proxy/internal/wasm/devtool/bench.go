package devtool

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
)

// warmUpCallCount is the number of dry runs that precede the timed calls on a new gate.
const warmUpCallCount = 32

// An Outcome identifies a path through a plugin by its result.
type Outcome struct {
	Action exchange.Action
	Status int // 0 if the plugin set none.
}

func (o Outcome) String() string {
	if o.Status == 0 {
		return o.Action.String()
	}
	return fmt.Sprint(o.Action, " ", o.Status)
}

// A Timing holds the measured cost of the decisions of one step that have the same outcome.
type Timing struct {
	Step      int // From 1.
	Outcome   Outcome
	CallCount int64
	Time      time.Duration // The mean per call, including the host's overhead.
	Fuel      int64         // The mean per call; 0 unless the plugin is native.
	MaxFuel   int64         // The maximum of any call, such as one that collects garbage.
	Memory    config.Size   // The total of all instances after the calls.

	requestIndex int // Of the step's first request with this outcome.
}

// A benchmark measures the requests of one case.
type benchmark struct {
	startGate     func() (*testGate, error)
	steps         []*Step
	clockOverhead time.Duration // What an empty timed section measures.
}

// BenchmarkCase measures each outcome of each step of c for about duration.
//
// Repeating a request changes a stateful policy's verdict, as when a quota runs out. So a request is repeated
// only while its outcome stays the same. The case is then replayed up to that request on a new gate.
func (s *Suite) BenchmarkCase(module *host.Module, c *Case, duration time.Duration) ([]*Timing, error) {
	b := benchmark{steps: c.Steps, clockOverhead: measureClockOverhead(), startGate: func() (*testGate, error) {
		return s.startGate(module, c, slog.New(slog.DiscardHandler))
	}}
	timings, err := b.listOutcomes()
	if err != nil {
		return nil, err
	}
	for _, t := range timings {
		if err := b.measureOutcome(t, duration); err != nil {
			return nil, fmt.Errorf("step %d: %w", t.Step, err)
		}
	}
	return timings, nil
}

func measureClockOverhead() time.Duration {
	var samples [101]time.Duration
	for i := range samples {
		startedAt := time.Now()
		samples[i] = time.Since(startedAt)
	}
	return slices.Min(samples[:])
}

// listOutcomes runs the case once, and returns an empty Timing for each distinct outcome of each step.
func (b *benchmark) listOutcomes() (timings []*Timing, err error) {
	r, err := b.startGate()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	for i, step := range b.steps {
		outcomes, err := r.replayStep(step, step.countRequests())
		if err != nil {
			return nil, fmt.Errorf("step %d: %w", i+1, err)
		}
		seen := map[Outcome]bool{}
		for index, outcome := range outcomes {
			if !seen[outcome] && !step.expectsFailure() {
				timings = append(timings, &Timing{Step: i + 1, Outcome: outcome, requestIndex: index})
			}
			seen[outcome] = true
		}
	}
	return timings, nil
}

// measureOutcome fills in t. It measures nothing if the outcome does not recur within duration, as a random one may not.
func (b *benchmark) measureOutcome(t *Timing, duration time.Duration) error {
	for deadline := time.Now().Add(duration); ; {
		if err := b.measureOnNewGate(t, deadline); err != nil {
			return err
		}
		if !time.Now().Before(deadline) {
			break
		}
	}
	t.Time /= time.Duration(max(t.CallCount, 1))
	t.Fuel /= max(t.CallCount, 1)
	return nil
}

// measureOnNewGate adds calls to the totals in t, until their outcome changes or deadline has passed.
func (b *benchmark) measureOnNewGate(t *Timing, deadline time.Time) error {
	r, err := b.startGate()
	if err != nil {
		return err
	}
	defer r.Close()
	step := b.steps[t.Step-1]
	for _, earlier := range b.steps[:t.Step-1] {
		if _, err := r.replayStep(earlier, earlier.countRequests()); err != nil {
			return err
		}
	}
	if _, err := r.replayStep(step, t.requestIndex); err != nil {
		return err
	}
	failureCount := r.Status().Failures
	r.warmUp(step.Request)
	for {
		outcome, elapsed, err := r.sendRequest(step)
		if err != nil {
			return err
		}
		if outcome != t.Outcome {
			break
		}
		t.CallCount++
		t.Time += max(elapsed-b.clockOverhead, 0)
		t.Fuel += r.simulation.FuelUsed
		t.MaxFuel = max(t.MaxFuel, r.simulation.FuelUsed)
		if !time.Now().Before(deadline) {
			break
		}
	}
	status := r.Status()
	if status.Failures > failureCount {
		return fmt.Errorf("the plugin failed: %s", status.LastFailure.Error)
	}
	t.Memory = max(t.Memory, config.Size(status.MemoryBytes))
	return nil
}

// replayStep prepares step and sends its first requestCount requests, without checking expectations.
func (r *testGate) replayStep(step *Step, requestCount int) (outcomes []Outcome, err error) {
	if err := r.prepareStep(step); err != nil {
		return nil, err
	}
	for range requestCount {
		outcome, _, err := r.sendRequest(step)
		if err != nil {
			return nil, err
		}
		outcomes = append(outcomes, outcome)
	}
	return outcomes, nil
}

func (r *testGate) sendRequest(step *Step) (outcome Outcome, elapsed time.Duration, err error) {
	ex, err := r.buildExchange(step.Request)
	if err != nil {
		return outcome, 0, err
	}
	defer ex.Finish()
	res := r.serveRequest(ex, step.Response)
	return Outcome{ex.Verdict.Action, res.status}, res.elapsed, res.err
}

// warmUp makes a native plugin decide request in dry runs, which change no state but fill
// the processor's caches and the instance's frame. Other plugins keep state in their own memory.
func (r *testGate) warmUp(request *Request) {
	if r.program == nil {
		return
	}
	random := r.simulation.Random
	for range warmUpCallCount {
		if ex, err := r.buildExchange(request); err == nil { // sendRequest reports the error.
			ex.DryRun = true
			r.Decide(ex)
			ex.Finish()
		}
	}
	r.simulation.Random = random
}
