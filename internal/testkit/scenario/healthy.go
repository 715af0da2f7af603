package scenario

import (
	"math"
	"math/rand/v2"
)

// startHealthy scores from the first request on, for twice the usual time.
func (s *Scenario) startHealthy() *Flow {
	s.scoreFrom(0)
	s.Until *= 2
	s.End = s.Until
	f := s.addMainFlow()
	s.expectNoHarm(f)
	return f
}

// setShortTimeout makes clients wait for some unloaded latencies, or for a
// little more than the unloaded p99.
func (s *Scenario) setShortTimeout(f *Flow, latencies float64) {
	f.Timeout = max(0.1, s.Shape.Latency*max(latencies, 1.5*s.Shape.Cost.getP99()))
}

func buildSteady(s *Scenario) {
	s.sendLoad(s.startHealthy(), 0.3+0.55*s.random.Float64(), 0, s.End)
}

// buildFreshNode has no time for a limiter to learn in.
func buildFreshNode(s *Scenario) {
	f := s.startHealthy()
	s.setShortTimeout(f, 1.75)
	s.Pools[0].Workers *= 4
	s.sendLoad(f, 1, 0, s.End)
}

// buildBursts sends up to 2.5 requests for each worker at once, again and again.
func buildBursts(s *Scenario) {
	f := s.startHealthy()
	s.setShortTimeout(f, 3.3)
	size := int(float64(s.Shape.Workers) * (0.5 + 2*s.random.Float64()))
	for at := 0.0; at < s.End; at += s.getDuration(1, 13) {
		for range size {
			s.sendRequest(f, at+0.001*s.random.Float64())
		}
	}
	s.sendLoad(f, 0.05, 0, s.End)
}

// buildGrowth raises the traffic fiftyfold at once.
func buildGrowth(s *Scenario) {
	f := s.startHealthy()
	s.sendLoad(f, 0.75/50, 0, s.End/2)
	s.sendLoad(f, 0.75, s.End/2, s.End)
}

// buildLatencyStep makes the service 5 to 30 times slower, with no queue. The
// shape describes it afterwards.
func buildLatencyStep(s *Scenario) {
	f := s.startHealthy()
	s.setShortTimeout(f, 3.3)
	s.Pools[0] = Pool{4 * s.Shape.Workers, s.Shape.Discipline, drawLogUniform(s.random, 5, 30)}
	s.changePool(s.End/3, 4*s.Shape.Workers, 1)
	s.sendLoad(f, 1, 0, s.End)
}

func buildSlowEndpointStart(s *Scenario) {
	slow, fast := s.startHealthy(), s.addFastFlow()
	s.sendLoad(slow, 0.6, s.End/3, s.End)
	s.sendLoad(fast, 1, 0, s.End)
	s.expectNoHarm(fast)
}

// addFastFlow adds requests of 5 ms or less that need no worker.
func (s *Scenario) addFastFlow() *Flow {
	return s.addFlow("/status", NoPool, min(0.005, s.Shape.Latency/4))
}

// buildLongBurst doubles the capacity's load for 3 s, with clients that wait 20 s.
func buildLongBurst(s *Scenario) {
	f, start, length := s.startHealthy(), s.getWarmUp(), s.getDuration(3, 6)
	f.Timeout = max(f.Timeout, length*20/3)
	s.Until = max(s.Until, start+4*length)
	s.End = s.Until
	s.sendLoad(f, 0.4, 0, s.End)
	s.sendLoad(f, 1.6, start, start+length)
}

func buildFailingEndpoint(s *Scenario) {
	f, failing := s.startHealthy(), s.addFastFlow()
	failing.Fails = true
	s.sendLoad(f, 0.6, 0, s.End)
	s.sendLoad(failing, 0.6, s.End/4, s.End)
}

// buildDrift lets latency rise fourfold and fall again, with no queue.
func buildDrift(s *Scenario) {
	f, period := s.startHealthy(), s.getDuration(3+5*s.random.Float64(), 40)
	f.Timeout *= 4
	for at := 0.0; at < s.End+f.Timeout; at += period / 100 {
		s.changePool(at, 4*s.Shape.Workers, math.Pow(4, (math.Cos(2*math.Pi*at/period)-1)/2))
	}
	s.sendLoad(f, 0.6, 0, s.End)
}

// buildPauses stops the service for 200 ms every 2 s, as a garbage collector might.
func buildPauses(s *Scenario) {
	s.sendLoad(s.startHealthy(), 0.6, 0, s.End)
	for at := 1.8; at < s.End; at += 2 {
		s.changePool(at, s.Shape.Workers, 0)
		s.changePool(at+0.2, s.Shape.Workers, 1)
	}
}

// buildLongPolls opens 1,000 requests that complete only after the run.
func buildLongPolls(s *Scenario) {
	f, polls := s.startHealthy(), s.addFlow("/events", NoPool, 0)
	polls.Timeout = 2*s.End + 1
	polls.DrawJob = func(*rand.Rand) Job { return Job{NoPool, s.End} }
	s.sendLoad(f, 0.6, 0, s.End)
	s.sendAtRate(polls, 2000/s.End, 0, s.End/2)
	s.expectNoHarm(polls)
}

// addCache serves 50 to 90% of a flow's requests at once, and returns the miss ratio.
func (s *Scenario) addCache(f *Flow) (missRatio float64) {
	missRatio, drawMiss := 0.1+0.4*s.random.Float64(), f.DrawJob
	f.DrawJob = func(r *rand.Rand) Job {
		if job := drawMiss(r); r.Float64() >= missRatio {
			return Job{NoPool, min(0.002, job.Work/10)}
		}
		return drawMiss(r)
	}
	return missRatio
}

func buildHealthyCache(s *Scenario) {
	f := s.startHealthy()
	s.sendLoad(f, 0.6/s.addCache(f), 0, s.End)
}

// buildClosedLoop has a fixed number of clients, enough for a queue of a second
// or of four latencies, as a load test has.
func buildClosedLoop(s *Scenario) {
	f := s.startHealthy()
	f.ClosedLoop, f.Timeout = true, f.Timeout+60
	for range min(2000, int(s.Shape.GetCapacity()*s.getDuration(1, 4))) {
		s.sendRequest(f, 0.05*s.random.Float64())
	}
}

// buildOutdatedState overloads a service, restarts the nodes, and then meets a
// service with 2 to 20 times the workers, which may also be that much slower.
// The shape describes it afterwards.
func buildOutdatedState(isSlower bool) func(*Scenario) {
	return func(s *Scenario) {
		f, factor := s.startHealthy(), drawLogUniform(s.random, 2, 20)
		s.Pools[0].Workers = max(1, int(float64(s.Shape.Workers)/factor))
		if isSlower {
			s.Pools[0].Speed = factor
		}
		earlierLoad := float64(s.Pools[0].Workers) * s.Pools[0].Speed / float64(s.Shape.Workers)
		onset := s.getWarmUp()
		end := onset + s.getSettleTime(3) + s.getDuration(1, 20)
		s.sendLoad(f, 0.6*earlierLoad, 0, onset)
		s.sendLoad(f, 3*earlierLoad, onset, end)
		s.RestartAt = end + 3*f.Timeout
		s.changePool(s.RestartAt, s.Shape.Workers, 1)
		s.From = s.RestartAt + restartTime
		s.Until += s.From
		s.End = s.Until
		s.sendLoad(f, 0.7, s.From, s.End)
	}
}

// restartTime is how long no request is sent after Scenario.RestartAt.
const restartTime = 1
