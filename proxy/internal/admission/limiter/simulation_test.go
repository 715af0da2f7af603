package limiter

import (
	"encoding/json"
	"math/rand/v2"
	"strconv"

	"github.com/tidegate/tidegate/internal/testkit/scenario"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
	"github.com/tidegate/tidegate/proxy/internal/platform/concurrency"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// A simulation plays a scenario as discrete events. Its nodes are real limiters,
// called as the request path, the timers and the cluster call them.
type simulation struct {
	*scenario.Scenario
	random  *rand.Rand
	now     float64
	events  scenario.EventQueue[func()]
	service *scenario.Service[*attempt]
	nodes   []*Limiter // Empty for a direct connection.
	results []scenario.Result

	waiting  map[*permit]*attempt
	woken    []*permit
	finished []*attempt
	timeouts map[*scenario.Flow][]*attempt // In order of time.
	ex       exchange.Exchange
}

type attempt struct {
	scenario.Request
	retries               int
	permit                *permit
	isForwarded, hasEnded bool
}

type simulatedClock struct {
	*simulation
	wallOffset float64
}

func (c simulatedClock) getNow() float64      { return c.now }
func (c simulatedClock) getWallTime() float64 { return c.now + c.wallOffset }

func (c simulatedClock) callAfter(seconds float64, f func()) { c.events.Push(c.now+seconds, f) }

type discardEvents struct{}

func (discardEvents) Record(event.Event) {}

func newSimulation(s *scenario.Scenario, seed uint64, limit concurrency.Limit) *simulation {
	sim := &simulation{
		Scenario: s, random: rand.New(rand.NewPCG(seed, 3)), service: scenario.NewService[*attempt](s),
		waiting: map[*permit]*attempt{}, timeouts: map[*scenario.Flow][]*attempt{},
	}
	if limit == concurrency.Off {
		return sim
	}
	wallOffset := 1e9 + 1e5*sim.random.Float64()
	startNode := func() *Limiter {
		l := New(Settings{Name: "shop", Limit: limit}, discardEvents{})
		l.clock = simulatedClock{sim, wallOffset + 0.005*sim.random.NormFloat64()}
		l.signal = func(p *permit) { sim.woken = append(sim.woken, p) }
		return l
	}
	for range s.NodeWeights {
		sim.nodes = append(sim.nodes, startNode())
	}
	if s.RestartAt > 0 {
		sim.events.Push(s.RestartAt, func() {
			for i, old := range sim.nodes {
				sim.nodes[i] = startNode()
				sim.nodes[i].RestoreProfiles(copyThroughJSON(old.GetProfiles()))
			}
		})
	}
	if s.Clustered {
		sim.startCluster()
	}
	return sim
}

func copyThroughJSON[T any](value T) (result T) {
	data, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(data, &result)
	}
	if err != nil {
		panic(err)
	}
	return result
}

// startCluster exchanges reports and plans every 50 ms, each one round late.
func (sim *simulation) startCluster() {
	var reports map[string]Report
	var plans map[string]Plan
	var runRound func()
	runRound = func() {
		if sim.RedisLostAt > 0 && sim.now > sim.RedisLostAt {
			return
		}
		now, nextReports := monotime.Instant(sim.now*1e9), map[string]Report{}
		for i, l := range sim.nodes {
			if plan, ok := plans[strconv.Itoa(i)]; ok {
				l.ApplyPlan(now, plan, i == 0)
			}
			nextReports[strconv.Itoa(i)] = l.BuildReport(now)
		}
		reports, plans = nextReports, sim.nodes[0].BuildPlans(now, reports)
		sim.events.Push(sim.now+0.05, runRound)
	}
	runRound()
}

// run plays the scenario until every client has an outcome.
func (sim *simulation) run() []scenario.Result {
	finish := func(a *attempt) { sim.finished = append(sim.finished, a) }
	for requests := sim.Requests; ; {
		arrivalTime, timeoutTime := scenario.Never, scenario.Never
		if len(requests) > 0 {
			arrivalTime = requests[0].At
		}
		var expiring *attempt
		for _, f := range sim.Flows {
			queue := sim.timeouts[f]
			for len(queue) > 0 && queue[0].hasEnded {
				queue = queue[1:]
				sim.timeouts[f] = queue
			}
			if len(queue) > 0 && queue[0].At+f.Timeout < timeoutTime {
				expiring, timeoutTime = queue[0], queue[0].At+f.Timeout
			}
		}
		if len(requests) == 0 && expiring == nil {
			return sim.results
		}
		sim.now = min(arrivalTime, timeoutTime, sim.events.GetNextTime(), sim.service.GetNextTime())
		sim.service.Advance(sim.now, finish)
		switch {
		case len(sim.finished) > 0:
			for _, a := range sim.finished {
				sim.respond(a)
			}
			sim.finished = sim.finished[:0]
		case sim.now == arrivalTime:
			sim.send(&attempt{Request: requests[0], retries: requests[0].Flow.Retries})
			requests = requests[1:]
		case sim.now == timeoutTime:
			sim.timeOut(expiring)
		case sim.now == sim.events.GetNextTime():
			sim.events.Pop()()
		}
		sim.resumeWaiters()
	}
}

func (sim *simulation) send(a *attempt) {
	a.At = sim.now
	sim.timeouts[a.Flow] = append(sim.timeouts[a.Flow], a)
	if len(sim.nodes) == 0 {
		sim.forward(a)
		return
	}
	ex := &sim.ex
	ex.Route, ex.Method, ex.Priority = "shop", append(ex.Method[:0], "GET"...), exchange.Normal
	ex.Path, ex.Tenant = append(append(ex.Path[:0], a.Flow.Path...), "/42"...), strconv.AppendInt(ex.Tenant[:0], int64(a.Tenant), 10)
	if a.Flow.Critical {
		ex.Priority = exchange.Critical
	}
	a.permit = newPermit(sim.nodes[a.Node])
	if sim.nodes[a.Node].request(a.permit, ex) {
		sim.forward(a)
	} else {
		sim.waiting[a.permit] = a
	}
}

func (sim *simulation) forward(a *attempt) {
	a.isForwarded = true
	sim.service.Add(a.Job, a)
}

// resumeWaiters does what the goroutines of woken requests would.
func (sim *simulation) resumeWaiters() {
	for i := 0; i < len(sim.woken); i++ {
		a := sim.waiting[sim.woken[i]]
		delete(sim.waiting, a.permit)
		if verdict, _ := a.permit.Resume(&sim.ex); verdict.Action == exchange.Admit {
			sim.forward(a)
		} else {
			sim.end(a, scenario.Refused)
		}
	}
	sim.woken = sim.woken[:0]
}

func (sim *simulation) respond(a *attempt) {
	outcome := exchange.Served
	if a.Flow.Fails {
		outcome = exchange.Failed
	}
	if a.permit != nil {
		a.permit.Release(outcome)
	}
	sim.end(a, scenario.Completed)
}

func (sim *simulation) timeOut(a *attempt) {
	switch {
	case a.permit == nil:
	case !a.isForwarded:
		a.permit.cancel()
	case sim.ClosesOnDisconnect:
		a.permit.Release(exchange.Aborted)
		a.permit = nil
	default:
		a.permit.Abandon()
	}
	sim.end(a, scenario.TimedOut)
}

func (sim *simulation) end(a *attempt, outcome scenario.Outcome) {
	if a.hasEnded {
		return
	}
	a.hasEnded = true
	sim.results = append(sim.results, scenario.Result{
		Flow: a.Flow, Job: a.Job, Sent: a.At, Ended: sim.now, Outcome: outcome, Forwarded: a.isForwarded,
	})
	next := &attempt{Request: a.Request, retries: a.retries - 1}
	if a.Flow.ClosedLoop {
		next.Job = a.Flow.DrawJob(sim.random)
	}
	if sim.now < sim.End && (a.Flow.ClosedLoop || outcome != scenario.Completed && a.retries > 0) {
		sim.send(next)
	}
}

// runScenario returns the measurements of a family's scenario under the adaptive limit.
func runScenario(family scenario.Family, shape scenario.Shape, seed uint64) []scenario.Measurement {
	s := family.Build(shape, seed)
	run := scenario.Run{Proxied: newSimulation(s, seed, concurrency.Adaptive).run()}
	if s.NeedsDirect() {
		run.Direct = newSimulation(s, seed, concurrency.Off).run()
	}
	return s.Score(run)
}
