package adaptive

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// buildRound returns 5 s of a service whose baseline is 1 s, held at a concurrency
// at which its latency is ratio baselines.
func buildRound(concurrency, ratio float64, edits ...func(*round)) round {
	const duration = 5
	served := duration * concurrency / ratio
	r := round{work: served, baseline: 1, timeScale: 1, inFlight: concurrency}
	r.counters = counters{
		time: duration, responded: served, served: served, latency: served * ratio, latencySquares: served * ratio * ratio,
		busyTime: duration * concurrency,
	}
	for _, edit := range edits {
		edit(&r)
	}
	return r
}

func setShedding(r *round) { r.isShedding = true }

func setLost(count float64) func(*round) { return func(r *round) { r.lost = count } }

func setNoResponses(r *round) {
	r.responded, r.served, r.work, r.latency, r.latencySquares = 0, 0, 0, 0, 0
}

func TestController_Transitions(t *testing.T) {
	build := func(state State, limit float64, edits ...func(*Controller)) Controller {
		c := Controller{State: state, Limit: limit, capacity: 100, peakCapacity: 100, isSurge: true, isTrusted: true}
		for _, edit := range edits {
			edit(&c)
		}
		return c
	}
	untrusted := func(c *Controller) { c.isTrusted = false }
	recalled := func(c *Controller) { c.Reason = ReasonKnownCapacity }
	for name, c := range map[string]struct {
		from   Controller
		round  round
		state  State
		limit  float64
		reason Reason
	}{
		"stalled stays without responses":        {build(Stalled, 1), buildRound(500, 1, setNoResponses), Stalled, 1, ""},
		"stalled to unlimited after a pause":     {build(Stalled, 1), buildRound(500, 1), Unlimited, 1, ReasonResumed},
		"stalled to unlimited without a backlog": {build(Stalled, 1), buildRound(50, 1, setLost(9)), Unlimited, 1, ReasonResumed},
		"stalled to draining with a backlog":     {build(Stalled, 1), buildRound(500, 1, setLost(9)), Draining, 100, ReasonResumed},

		"draining measures capacity": {build(Draining, 181), buildRound(600, 4), Draining, 271, ""},
		"draining to stalled":        {build(Draining, 181), buildRound(600, 4, setNoResponses, setLost(9)), Stalled, 1, ReasonNoResponse},
		"draining to limiting":       {build(Draining, 181), buildRound(180, 1.8), Limiting, 181, ReasonDrained},
		"draining to probing after a cold start": {
			build(Draining, 181, untrusted), buildRound(80, 1, setShedding), Probing, 80, ReasonDrained,
		},
		"draining to unlimited on an outdated capacity": {build(Draining, 300, recalled), buildRound(300, 1), Unlimited, 1, ReasonOutdated},

		"limiting keeps a limit that is not reached": {build(Limiting, 130), buildRound(50, 1), Limiting, 130, ""},
		"limiting grows without a queue":             {build(Limiting, 130), buildRound(130, 1), Limiting, 156, ReasonNoQueue},
		"limiting steers leniently":                  {build(Limiting, 130), buildRound(130, 1.3), Limiting, 153, ReasonTargetLatency},
		"limiting steers tightly while shedding":     {build(Limiting, 180), buildRound(180, 1.8, setShedding), Limiting, 153, ReasonTargetLatency},
		"limiting to probing on schedule": {
			build(Limiting, 130), buildRound(130, 1.3, setShedding, func(r *round) { r.isProbeDue = true }), Probing, 80, ReasonProbeDue,
		},
		"limiting to probing on a decline":          {build(Limiting, 130), buildRound(130, 2.5, setShedding), Probing, 42, ReasonDeclined},
		"limiting to probing cautiously in a burst": {build(Limiting, 130), buildRound(130, 3), Probing, 65, ReasonDeclined},
		"limiting to probing on lost requests":      {build(Limiting, 130), buildRound(130, 1.3, setLost(400)), Probing, 65, ReasonClientsLost},
		"limiting to unlimited when idle": {
			build(Limiting, 130), buildRound(50, 1, func(r *round) { r.idleTime = 21 }), Unlimited, 1, ReasonIdle,
		},

		"probing confirms the baseline":           {build(Probing, 80), buildRound(80, 1, setShedding), Limiting, 130, ReasonMeasured},
		"probing finds a higher baseline":         {build(Probing, 80), buildRound(80, 2, setShedding), Limiting, 261, ReasonBaselineChanged},
		"probing finds a lower baseline":          {build(Probing, 80), buildRound(80, 0.5, setShedding), Limiting, 65, ReasonBaselineChanged},
		"probing repeats when untrusted and slow": {build(Probing, 80, untrusted), buildRound(80, 2.4), Probing, 80, ReasonProbeDue},
		"probing to stalled at one permit":        {build(Probing, 1), buildRound(1, 1, setNoResponses, setLost(9)), Stalled, 1, ReasonNoResponse},
	} {
		t.Run(name, func(t *testing.T) {
			next, _ := c.from.step(c.round)
			assert.Equal(t, []any{c.state, c.reason}, []any{next.State, next.Reason})
			assert.InDelta(t, c.limit, next.Limit, 1)
		})
	}
}

func TestController_TransferScalesCapacityWithLimit(t *testing.T) {
	c := Controller{Limit: 13, capacity: 10}
	c.Transfer(13)
	assert.Equal(t, []float64{26, 20}, []float64{c.Limit, c.capacity})
	c.Transfer(-100)
	assert.Equal(t, 1, c.GetPermits())
}
