package source

import (
	"errors"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
	"github.com/tidegate/tidegate/proxy/internal/platform/formula"
)

var (
	// ErrStaleInput is the error of a formula while one of its inputs is stale.
	ErrStaleInput = errors.New("an input is stale")

	errNotFiniteResult = errors.New("the formula divides by zero or overflows")
)

type staleInputError string

func (s staleInputError) Error() string { return "input " + string(s) + " is stale" }
func (s staleInputError) Unwrap() error { return ErrStaleInput }

// An Expr is a formula bound to its input gauges. It is not safe for concurrent use.
type Expr struct {
	Inputs []*gauge.Gauge

	formula      formula.Formula
	values       []float64
	sampleCounts []uint64  // Of each input, at roundEndedAt.
	roundEndedAt time.Time // A round ends when every input has a new sample.
}

// NewExpr binds f to the gauges that lookUp returns for its inputs.
func NewExpr(f formula.Formula, lookUp func(name string) *gauge.Gauge) *Expr {
	e := &Expr{formula: f, values: make([]float64, len(f.Inputs))}
	for _, name := range f.Inputs {
		e.Inputs = append(e.Inputs, lookUp(name))
	}
	return e
}

// Evaluate returns the formula's value for the inputs' current values.
func (e *Expr) Evaluate() Sample {
	for i, input := range e.Inputs {
		value, isFresh := input.Value()
		if !isFresh {
			return Sample{Err: staleInputError(input.Name())}
		}
		e.values[i] = value
	}
	value := e.formula.Evaluate(e.values)
	if !gauge.IsFinite(value) {
		return Sample{Err: errNotFiniteResult}
	}
	return Sample{Value: value}
}

// NewPublisher returns a function that evaluates the formula and writes the result to feed.
// With a transform it writes once per round: between two inputs' polls, or across a
// reload, the change of a whole interval would be attributed to an instant.
func (e *Expr) NewPublisher(feed *Feed) func() {
	return func() {
		isDue := true
		if feed.transform.kind != "" {
			isDue = e.advanceRound()
		}
		if s := e.Evaluate(); isDue || s.Err != nil {
			feed.Put(s)
		}
	}
}

// maxRoundDuration keeps a rarely sampled input, such as a pushed factor, from delaying the result.
const maxRoundDuration = 30 * time.Second

// advanceRound starts a new round if every input has a new sample or maxRoundDuration has
// passed, and reports whether it did. The first call starts a round, but returns false.
func (e *Expr) advanceRound() bool {
	for i, count := range e.sampleCounts {
		if e.Inputs[i].SampleCount() == count && time.Since(e.roundEndedAt) < maxRoundDuration {
			return false
		}
	}
	isFirstCall := e.sampleCounts == nil
	e.sampleCounts = e.sampleCounts[:0]
	e.roundEndedAt = time.Now()
	for _, input := range e.Inputs {
		e.sampleCounts = append(e.sampleCounts, input.SampleCount())
	}
	return !isFirstCall
}
