package scenario

import "math"

// Never is later than any event.
const Never = math.MaxFloat64

// NoPool marks work that only takes time, such as a cache hit or a long poll.
const NoPool = -1

// A Pool is one bottleneck of a service: its workers, CPUs or database connections.
type Pool struct {
	Workers    int
	Discipline Discipline
	Speed      float64 // One is nominal; zero is a hang.
}

// A Job is the work that one request asks of the service.
type Job struct {
	Pool int     // An index into Scenario.Pools, or NoPool.
	Work float64 // In seconds at nominal speed.
}

// A Service runs a scenario's pools. It does every job that it is given, also
// if the client has left. T identifies a job to the caller.
type Service[T any] struct {
	now     float64
	pools   []pool[T] // Index zero stands for NoPool.
	changes []Change
	// freeThreads may start a job. The others wait in backlog, in order.
	freeThreads int
	backlog     []task[T]
}

type task[T any] struct {
	Job
	id T
}

type pool[T any] struct {
	Pool
	progress float64       // The work that a job running from the start would have had.
	running  EventQueue[T] // By the progress at which each is done.
	queue    []task[T]
}

// NewService returns the scenario's service, idle at time zero.
func NewService[T any](s *Scenario) *Service[T] {
	service := &Service[T]{changes: s.Changes, freeThreads: s.Threads}
	if s.Threads == 0 {
		service.freeThreads = math.MaxInt
	}
	service.pools = append(service.pools, pool[T]{Pool: Pool{math.MaxInt, WorkerPool, 1}})
	for _, p := range s.Pools {
		service.pools = append(service.pools, pool[T]{Pool: p})
	}
	return service
}

// Add gives the service a job at the time to which it has been advanced.
func (s *Service[T]) Add(job Job, id T) {
	s.backlog = append(s.backlog, task[T]{job, id})
	s.startJobs()
}

func (s *Service[T]) startJobs() {
	for ; s.freeThreads > 0 && len(s.backlog) > 0; s.freeThreads-- {
		p := &s.pools[s.backlog[0].Pool-NoPool]
		p.queue = append(p.queue, s.backlog[0])
		s.backlog = s.backlog[1:]
	}
	for i := range s.pools {
		for p := &s.pools[i]; len(p.queue) > 0 && (p.Discipline != WorkerPool || p.running.Len() < p.Workers); p.queue = p.queue[1:] {
			p.running.Push(p.progress+p.queue[0].Work, p.queue[0].id)
		}
	}
}

func (p *pool[T]) getSpeed() float64 {
	load := float64(p.running.Len()) / float64(p.Workers)
	switch {
	case p.Discipline == WorkerPool || load <= 1:
		return p.Speed
	case p.Discipline == SharedCPU:
		return p.Speed / load
	}
	return p.Speed / load / (1 + (load-1)/4)
}

// GetNextTime returns when the next job ends or the service changes, or Never.
func (s *Service[T]) GetNextTime() float64 {
	at, _ := s.findNextEvent()
	return at
}

// findNextEvent returns a nil pool for a change.
func (s *Service[T]) findNextEvent() (at float64, source *pool[T]) {
	at = Never
	if len(s.changes) > 0 {
		at = s.changes[0].At
	}
	for i := range s.pools {
		p := &s.pools[i]
		if p.running.Len() == 0 || p.Speed == 0 {
			continue
		}
		if end := s.now + max(p.running.GetNextTime()-p.progress, 0)/p.getSpeed(); end < at {
			at, source = end, p
		}
	}
	return at, source
}

// Advance moves the clock to now, and calls finish for each job that ends on the
// way. finish must not call the service.
func (s *Service[T]) Advance(now float64, finish func(id T)) {
	for at, source := s.findNextEvent(); at <= now; at, source = s.findNextEvent() {
		s.moveClock(at)
		if source == nil {
			s.pools[s.changes[0].Index-NoPool].Pool = s.changes[0].Pool
			s.changes = s.changes[1:]
		} else {
			s.freeThreads++
			finish(source.running.Pop())
		}
		s.startJobs()
	}
	s.moveClock(now)
}

func (s *Service[T]) moveClock(now float64) {
	for i := range s.pools {
		s.pools[i].progress += (now - s.now) * s.pools[i].getSpeed()
	}
	s.now = now
}
