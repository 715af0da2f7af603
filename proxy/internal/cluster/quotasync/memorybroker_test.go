package quotasync_test

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/cluster/quotasync"
	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
)

// brokerState is the hash of exchange.lua.
type brokerState struct {
	leader                    string
	leaseExpiresAt, writtenAt time.Time
	term                      int
	reports                   []string
	sessions                  map[string]session
}

type session struct {
	term     int
	sequence int64
	lastSeen time.Time
	plans    []string
}

func (b *brokerState) exchange(now time.Time, request quotasync.Request) quotasync.Response {
	if now.Sub(b.writtenAt) > quotasync.StateTTL {
		*b = brokerState{sessions: map[string]session{}}
	}
	previous, hasSession := b.sessions[request.Node]
	isContinuous := hasSession && previous.sequence == request.Sequence-1
	response := quotasync.Response{IdleTimes: map[string]time.Duration{}}
	if !b.leaseExpiresAt.After(now) || b.leader == request.Node && !isContinuous {
		b.leader, b.term, b.reports = request.Node, b.term+1, nil
		for node, s := range b.sessions {
			response.IdleTimes[node] = now.Sub(s.lastSeen)
		}
	}
	response.IsLeader = b.leader == request.Node
	switch {
	case !hasSession:
		response.Status = quotasync.SessionUnknown
	case !isContinuous:
		response.Status = quotasync.SessionBroken
	case previous.term != b.term:
		response.Status = quotasync.SessionNewTerm
	default:
		b.deliverMessages(request, &response)
	}
	if response.IsLeader {
		b.leaseExpiresAt = now.Add(quotasync.LeaseTTL)
	}
	b.writtenAt, b.sessions[request.Node] = now, session{term: b.term, sequence: request.Sequence, lastSeen: now}
	if request.IsStopping {
		delete(b.sessions, request.Node)
	}
	if request.IsStopping && response.IsLeader {
		b.leaseExpiresAt = time.Time{}
	}
	return response
}

func (b *brokerState) deliverMessages(request quotasync.Request, response *quotasync.Response) {
	if len(request.Report) > 0 {
		b.reports = append(slices.Clip(b.reports), string(request.Report))
	}
	if response.IsLeader {
		for node, plan := range request.Plans {
			if s, ok := b.sessions[node]; ok && len(plan) > 0 {
				s.plans = append(slices.Clip(s.plans), string(plan)+"\n")
				b.sessions[node] = s
			} else {
				delete(b.sessions, node)
			}
		}
		response.Reports, b.reports = b.reports, nil
	}
	response.Plans = b.sessions[request.Node].plans
}

type redisFault int

const (
	noFault     redisFault = iota
	faultDown              // Requests fail at once.
	faultFrozen            // Requests time out, and take effect when the fault ends.
	faultLossy             // Some responses are lost, and some requests are repeated.
)

var errUnreachable = errors.New("simulated Redis is unreachable")

// A memoryBroker is a Redis with faults, for simulated time.
type memoryBroker struct {
	*store.MemoryStore

	mu        sync.Mutex
	random    *rand.Rand
	state     brokerState
	fault     redisFault
	delayed   []quotasync.Request
	byteCount int
}

func newMemoryBroker(seed uint64) *memoryBroker {
	return &memoryBroker{MemoryStore: store.NewMemoryStore(), random: rand.New(rand.NewPCG(seed, 1))}
}

func (m *memoryBroker) Exchange(ctx context.Context, request quotasync.Request) (quotasync.Response, error) {
	m.mu.Lock()
	latency := time.Duration(m.random.IntN(5000)) * time.Microsecond
	m.mu.Unlock()
	time.Sleep(latency)
	response, fault := m.runRequest(request)
	if fault == faultFrozen {
		<-ctx.Done()
	}
	if fault != noFault {
		return quotasync.Response{}, errUnreachable
	}
	return response, nil
}

func (m *memoryBroker) runRequest(request quotasync.Request) (quotasync.Response, redisFault) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.fault == faultFrozen {
		m.delayed = append(m.delayed, request)
	}
	if m.fault == faultFrozen || m.fault == faultDown {
		return quotasync.Response{}, m.fault
	}
	response := m.state.exchange(time.Now(), request)
	m.byteCount += len(request.Report)
	for _, message := range slices.Concat(response.Reports, response.Plans) {
		m.byteCount += len(message)
	}
	if m.fault == faultLossy && m.random.IntN(10) == 0 {
		if m.random.IntN(2) == 0 {
			return quotasync.Response{}, faultLossy
		}
		response = m.state.exchange(time.Now(), request)
	}
	return response, noFault
}

func (m *memoryBroker) setFault(fault redisFault) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.random.Shuffle(len(m.delayed), func(i, j int) { m.delayed[i], m.delayed[j] = m.delayed[j], m.delayed[i] })
	for _, request := range m.delayed {
		m.state.exchange(time.Now(), request)
	}
	m.fault, m.delayed = fault, nil
}

// takeSnapshot returns a copy of the state, as a replica would have it.
func (m *memoryBroker) takeSnapshot() brokerState {
	m.mu.Lock()
	defer m.mu.Unlock()
	snapshot := m.state
	snapshot.sessions = maps.Clone(snapshot.sessions)
	return snapshot
}

func (m *memoryBroker) restoreSnapshot(snapshot brokerState) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state = snapshot
}

// measureBytes returns the size of the messages that pass in the given time.
func (m *memoryBroker) measureBytes(duration time.Duration) int {
	m.mu.Lock()
	m.byteCount = 0
	m.mu.Unlock()
	time.Sleep(duration)
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.byteCount
}
