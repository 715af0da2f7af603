package adaptive

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

const tickInterval = 0.005

// A phase is 10 s of evenly spaced requests to a pool of workers.
type phase struct {
	rate, latency   float64
	workers         int
	timeout         float64 // Zero means that clients never leave.
	isStream        bool    // Responses begin at once, and never end.
	disconnectEvery int     // Every so many clients leave after a second; zero means none.
}

// findFirstReason simulates phases on an endpoint with the given profile, and returns
// the reason of its first limit.
func findFirstReason(profile Profile, phases ...phase) Reason {
	var regulator Regulator
	e := &Endpoint{Profile: profile}
	regulator.Add(e)
	events := map[int][]func(now float64){}
	schedule := func(at float64, f func(now float64)) {
		if tick := math.Ceil(at / tickInterval); tick < 1e6 {
			events[int(tick)] = append(events[int(tick)], f)
		}
	}
	var ends []float64
	tick, due := 0, 0.0
	for _, p := range phases {
		for range int(10 / tickInterval) {
			tick++
			start := float64(tick) * tickInterval
			for _, f := range events[tick] {
				f(start)
			}
			for due += p.rate * tickInterval; due >= 1; due-- {
				e.RecordArrival()
				e.RecordAdmission(start)
				end := start + p.latency
				if len(ends) >= p.workers {
					end = max(start, ends[len(ends)-p.workers]) + p.latency
				}
				ends = append(ends, end)
				switch {
				case p.isStream:
					e.RecordProgress(start, start)
				case p.disconnectEvery > 0 && len(ends)%p.disconnectEvery == 0:
					schedule(start+1, func(now float64) { e.RecordLoss(now, start); e.RecordRelease(now) })
				case p.timeout > 0 && end > start+p.timeout:
					schedule(start+p.timeout, func(now float64) { e.RecordLoss(now, start) })
					fallthrough
				default:
					schedule(end, func(now float64) { e.RecordResponse(now, start); e.RecordRelease(now) })
				}
			}
			regulator.Update(start, start)
			if e.Group != nil {
				return e.Reason
			}
		}
	}
	return ""
}

func TestDetector_LimitsOnlyOnEvidenceOfSaturation(t *testing.T) {
	const many, never = 1 << 20, 1e9
	healthy := phase{rate: 120, latency: 0.1, workers: 20}
	for name, c := range map[string]struct {
		profile  Profile
		phases   []phase
		expected Reason
	}{
		"tenfold demand":               {phases: []phase{healthy, {rate: 2000, latency: 0.1, workers: 20}}, expected: ReasonSurge},
		"workers lost":                 {phases: []phase{healthy, {rate: 120, latency: 0.1, workers: 6}}, expected: ReasonPlateau},
		"clients time out":             {phases: []phase{healthy, {rate: 120, latency: 0.1, workers: 11, timeout: 0.3}}, expected: ReasonClientsLost},
		"a hang":                       {phases: []phase{healthy, {rate: 120, latency: never, workers: many}}, expected: ReasonNoResponse},
		"a hang from the start":        {phases: []phase{{rate: 120, latency: never, workers: many, timeout: 1}}, expected: ReasonNoResponse},
		"a surge after an earlier one": {Profile{0.1, 0.1, 120, 200}, []phase{{rate: 2000, latency: 0.1, workers: 20}}, ReasonKnownCapacity},

		"tenfold demand within capacity":  {phases: []phase{healthy, {rate: 2000, latency: 0.1, workers: many}}},
		"a slower service":                {phases: []phase{healthy, {rate: 120, latency: 0.9, workers: many}}},
		"a slow service from the start":   {phases: []phase{{rate: 2000, latency: 5, workers: many}}},
		"subscribers, of whom some leave": {phases: []phase{{rate: 100, latency: never, workers: many, disconnectEvery: 4}}},
		"streams after quick responses":   {phases: []phase{healthy, {rate: 120, workers: many, isStream: true}}},
		"a slow failure in five":          {phases: []phase{healthy, {rate: 120, latency: 0.1, workers: many, disconnectEvery: 5}}},
	} {
		assert.Equal(t, c.expected, findFirstReason(c.profile, c.phases...), name)
	}
}
