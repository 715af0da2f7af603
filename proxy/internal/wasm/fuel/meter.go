package fuel

import (
	"errors"
	"fmt"

	"github.com/tetratelabs/wazero/api"
)

// The errors for which a metered module traps itself.
var (
	ErrOutOfFuel     = errors.New("out of fuel")
	ErrStackOverflow = errors.New("call stack too deep")
)

// A Meter accesses the fuel counter of one instance. It is not safe for concurrent use.
type Meter struct {
	counter api.MutableGlobal
	stack   int64 // The counter's value with a full stack and no fuel.
}

// NewMeter returns the meter of an instance of a module produced by Rewrite. stackBytes, at most 64 MiB, bounds
// the call stack, using an estimate of each function's frame size. A guest may overshoot it by up to 1 MiB.
func NewMeter(instance api.Module, stackBytes int64) Meter {
	return Meter{counter: instance.ExportedGlobal(counterExport).(api.MutableGlobal), stack: encodeStack(stackBytes)}
}

// SetBudget sets the fuel for subsequent calls and returns the effective budget. A budget of 65,536 or more is
// rounded up to the end of a yield interval, so that a short call never yields. No call may be in progress.
func (m Meter) SetBudget(fuel int64) int64 {
	if fuel >= yieldInterval {
		fuel = min(fuel|(yieldInterval-1), maxFuel)
	}
	m.counter.Set(uint64(m.stack + fuel))
	return fuel
}

// Remaining returns the remaining fuel, which is negative once it is exhausted.
func (m Meter) Remaining() int64 { return decodeFuel(int64(m.counter.Get())) }

// Charge deducts fuel for a host function's work and reports whether enough remained.
// If not, the host function must trap.
func (m Meter) Charge(fuel int64) bool {
	counter := int64(m.counter.Get())
	left := decodeFuel(counter)
	m.counter.Set(uint64(counter - min(fuel, left+1)))
	return fuel <= left
}

// Add adds fuel during a call and returns the amount added, which is less if the counter is full.
func (m Meter) Add(fuel int64) int64 {
	counter := int64(m.counter.Get())
	fuel = min(fuel, maxFuel-decodeFuel(counter))
	m.counter.Set(uint64(counter + fuel))
	return fuel
}

// WrapError wraps a call's err with ErrOutOfFuel or ErrStackOverflow, if that was the cause of the trap.
func (m Meter) WrapError(err error) error {
	switch {
	case err == nil || errors.Is(err, ErrOutOfFuel):
		return err
	case m.Remaining() < 0:
		return fmt.Errorf("%w: %w", ErrOutOfFuel, err)
	case int64(m.counter.Get()) < 0:
		return fmt.Errorf("%w: %w", ErrStackOverflow, err)
	}
	return err
}
