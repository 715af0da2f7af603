package source

import (
	"context"
	"fmt"
	"time"
)

// A Sample is the result of one read.
type Sample struct {
	Value float64
	Err   error  // If set, Value is meaningless.
	Note  string // A warning about a successful read.
}

func newSample(value float64, err error) Sample { return Sample{Value: value, Err: err} }

// wrapError prefixes the sample's error, if any, with subject.
func (s Sample) wrapError(subject string) Sample {
	if s.Err != nil {
		s.Err = fmt.Errorf("%s: %w", subject, s.Err)
	}
	return s
}

// newFailedSamples returns n samples with the error err.
func newFailedSamples(n int, err error) []Sample {
	samples := make([]Sample, n)
	for i := range samples {
		samples[i].Err = err
	}
	return samples
}

// A reader takes samples from one target, on its own connections.
type reader interface {
	// Read returns a sample for each of the reader's gauges, in order. It returns
	// promptly when ctx ends.
	Read(ctx context.Context) []Sample
	Close()
}

// A Schedule specifies when a target is read.
type Schedule struct {
	Interval     time.Duration
	Timeout      time.Duration // Of one read.
	InitialDelay time.Duration // Before the first read.
	MaxReads     int           // Zero for no limit.
}

// A Job polls one target for one or more gauges.
type Job struct {
	Schedule
	// Poll follows the schedule that it is given, until ctx ends.
	Poll func(context.Context, Schedule)

	needsTwoReads bool // A gauge has a transform, whose first read only sets the baseline.
}

// Run polls until ctx ends.
func (j Job) Run(ctx context.Context) { j.Poll(ctx, j.Schedule) }

// Probe makes the minimum number of reads that gives each gauge a value.
func (j Job) Probe(ctx context.Context) {
	s := Schedule{Interval: min(j.Interval, time.Second), Timeout: j.Timeout, MaxReads: 1}
	if j.needsTwoReads {
		s.MaxReads = 2
	}
	j.Poll(ctx, s)
}

// Poll calls read on schedule s and passes each result to deliver, until ctx ends.
// Reads never overlap, so a slow service has at most one poll in flight.
func Poll[T any](ctx context.Context, s Schedule, read func(context.Context) T, deliver func(T)) {
	errTimeout := fmt.Errorf("no response within %v", s.Timeout)
	runOnSchedule(ctx, s, func() {
		readCtx, cancel := context.WithTimeoutCause(ctx, s.Timeout, errTimeout)
		defer cancel()
		if result := read(readCtx); ctx.Err() == nil {
			deliver(result)
		}
	})
}

// runOnSchedule calls f once per interval. A call that starts on time keeps the phase, so
// jobs that started together share their wake-ups instead of drifting apart. A call that starts
// late begins a new phase: a ticker would follow it with another in quick succession, and
// the difference between their samples would look like a drop in load.
func runOnSchedule(ctx context.Context, s Schedule, f func()) {
	maxLateness := s.Interval / 10
	dueAt := time.Now().Add(s.InitialDelay)
	timer := time.NewTimer(s.InitialDelay)
	defer timer.Stop()
	for callCount := 0; s.MaxReads == 0 || callCount < s.MaxReads; callCount++ {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		}
		if time.Since(dueAt) > maxLateness {
			dueAt = time.Now()
		}
		dueAt = dueAt.Add(s.Interval)
		f()
		timer.Reset(time.Until(dueAt))
	}
}
