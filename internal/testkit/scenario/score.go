package scenario

import (
	"fmt"
	"slices"
)

// An Outcome is how a request ended for its client.
type Outcome uint8

// The outcomes.
const (
	TimedOut  Outcome = iota
	Completed         // The service's whole response came in time.
	Refused
)

// A Result describes one attempt. Sent is its scheduled time, which avoids coordinated omission.
type Result struct {
	Flow        *Flow
	Job         Job
	Sent, Ended float64
	Outcome     Outcome
	Forwarded   bool // It reached the service.
}

// A Run holds the results of playing a scenario through the proxy and, if the
// scenario has a target that compares them, over a direct connection.
type Run struct{ Proxied, Direct []Result }

// A Target bounds one metric of a run.
type Target struct {
	Name        string
	Bound       float64
	IsMaximum   bool
	NeedsDirect bool
	measure     func(Run) float64
}

// A Measurement is a target with its measured value.
type Measurement struct {
	Target
	Value float64
}

// IsMet reports whether the value is within the bound.
func (f Measurement) IsMet() bool {
	return f.IsMaximum && f.Value <= f.Bound || !f.IsMaximum && f.Value >= f.Bound
}

func (f Measurement) String() string {
	return fmt.Sprintf("%s %.4g (target %g)", f.Name, f.Value, f.Bound)
}

// NeedsDirect reports whether Score needs Run.Direct.
func (s *Scenario) NeedsDirect() bool {
	return slices.ContainsFunc(s.Targets, func(t Target) bool { return t.NeedsDirect })
}

// Score measures each of the scenario's targets.
func (s *Scenario) Score(run Run) []Measurement {
	measurements := make([]Measurement, len(s.Targets))
	for i, t := range s.Targets {
		measurements[i] = Measurement{t, t.measure(run)}
	}
	return measurements
}

// A summary describes the attempts that some flows sent in the scored time.
type summary struct {
	completed, timedOut, forwarded float64 // Percentages.
	p99                            float64 // Of the completed attempts.
}

func (s *Scenario) summarize(results []Result, flows ...*Flow) (sum summary) {
	var sent float64
	var latencies []float64
	for _, r := range results {
		if r.Sent < s.From || r.Sent >= s.Until || !slices.Contains(flows, r.Flow) {
			continue
		}
		sent++
		if r.Forwarded {
			sum.forwarded++
		}
		switch r.Outcome {
		case Completed:
			latencies = append(latencies, r.Ended-r.Sent)
		case TimedOut:
			sum.timedOut++
		}
	}
	percent := 100 / max(sent, 1)
	return summary{float64(len(latencies)) * percent, sum.timedOut * percent, sum.forwarded * percent, getPercentile(latencies, 99)}
}

// expectNoHarm compares the flows with a direct connection. A p99 has 1 ms added
// on both sides, for the proxy's own hop.
func (s *Scenario) expectNoHarm(flows ...*Flow) {
	s.Targets = append(s.Targets,
		Target{"extra-lost-%", 0.1, true, true, func(run Run) float64 {
			return s.summarize(run.Direct, flows...).completed - s.summarize(run.Proxied, flows...).completed
		}},
		Target{"p99-x", 1.25, true, true, func(run Run) float64 {
			direct := s.summarize(run.Direct, flows...)
			if direct.completed < 99 { // Its p99 excludes the requests that timed out.
				return 1
			}
			return (s.summarize(run.Proxied, flows...).p99 + 0.001) / (direct.p99 + 0.001)
		}})
}

// expectGoodput bounds the part of the first pool's capacity that goes into
// responses that arrive in time. Capacity is in workers at nominal speed. Each
// response is weighted by its own work, which reduces the variance of small samples.
// A service that thrashes is held to 90% at most.
func (s *Scenario) expectGoodput(percent, capacity float64) {
	if s.Shape.Discipline == Thrashing {
		percent = min(percent, 90)
	}
	s.Targets = append(s.Targets, Target{"goodput-%", percent, false, false, func(run Run) float64 {
		var work float64
		for _, r := range run.Proxied {
			if r.Outcome == Completed && r.Job.Pool == 0 && r.Ended >= s.From && r.Ended < s.Until {
				work += r.Job.Work
			}
		}
		return 100 * work / (s.Until - s.From) / capacity
	}})
}

// expectCompleted requires a response to at least percent of f's requests.
func (s *Scenario) expectCompleted(f *Flow, percent float64) {
	s.Targets = append(s.Targets, Target{"answered-%", percent, false, false, func(run Run) float64 {
		return s.summarize(run.Proxied, f).completed
	}})
}

// expectLatency holds a flow's p99 to twice the unloaded one, or to floor if that is more.
func (s *Scenario) expectLatency(f *Flow, latency, floor float64) {
	s.Targets = append(s.Targets, Target{"p99-x", 2, true, false, func(run Run) float64 {
		return s.summarize(run.Proxied, f).p99 / max(latency*s.Shape.Cost.getP99(), floor/2)
	}})
}

// expectPromptRefusals requires that the excess gets 503, not a timeout.
func (s *Scenario) expectPromptRefusals(f *Flow) {
	s.Targets = append(s.Targets, Target{"timed-out-%", 2, true, false, func(run Run) float64 {
		return s.summarize(run.Proxied, f).timedOut
	}})
}

// expectFewForwarded requires that few of a flow's requests reach the service.
func (s *Scenario) expectFewForwarded(f *Flow) {
	s.Targets = append(s.Targets, Target{"forwarded-%", 10, true, false, func(run Run) float64 {
		return s.summarize(run.Proxied, f).forwarded
	}})
}
