package listener

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/platform/membudget"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
	"github.com/tidegate/tidegate/proxy/internal/platform/netpoll"
	"github.com/tidegate/tidegate/proxy/internal/platform/periodic"
)

// The memory of a client's connection, in bytes, as BenchmarkMemory measures it.
const (
	connMemory      = 1280     // An idle HTTP/1 connection.
	tlsMemory       = 16 << 10 // What crypto/tls keeps, with records of a few KiB.
	handshakeMemory = 48 << 10 // A worker and the handshake's state.
	http2Memory     = 52 << 10 // Goroutines, frame buffers and HPACK tables.
)

const (
	// Connections may use the last of the budget, so that probes are accepted during any
	// flood of requests. They hold at most maxMemoryShare of it, and unused ones are
	// closed as its use approaches pressureCeiling, which is that of normal requests.
	maxMemoryShare  = 0.7
	pressureCeiling = 0.8
	// Clients are accepted while they are fewer than maxConnsPerDescriptor times the
	// free descriptors, and idle ones are closed past pressureConnsPerDescriptor.
	maxConnsPerDescriptor      = 8
	pressureConnsPerDescriptor = 2

	reclaimInterval = 100 * time.Millisecond
	// Under pressure a connection may be closed once it has been idle for minIdleTime,
	// or has spent minSlowTime on a handshake, a header, a discarded body or a lingering close.
	minIdleTime = 500 * time.Millisecond
	minSlowTime = 2 * time.Second
)

// getIdleMemory returns what a connection holds between requests, in bytes.
func getIdleMemory(s *Setup) int64 {
	if s.TLS != nil {
		return connMemory + tlsMemory
	}
	return connMemory
}

// getOpeningMemory returns what a connection holds until it is established, in bytes.
func getOpeningMemory(s *Setup) int64 {
	if s.TLS != nil || s.Config.ProxyProtocol {
		return getIdleMemory(s) + handshakeMemory
	}
	return connMemory
}

// Capacity is the memory and the descriptors that the client connections of all
// listeners share. The zero value has no memory limit.
type Capacity struct {
	memory    *membudget.Account
	connCount atomic.Int64
}

// NewCapacity returns a capacity with an account in the budget.
func NewCapacity(memory *membudget.Budget) *Capacity {
	return &Capacity{memory: memory.NewAccount(maxMemoryShare)}
}

// tryReserve returns a reservation of size bytes for one more connection, or false
// if memory or descriptors are short.
func (c *Capacity) tryReserve(size int64) (membudget.Reservation, bool) {
	memory := c.memory.NewReservation(1)
	isReserved := c.connCount.Load() < maxConnsPerDescriptor*netpoll.GetFreeDescriptors() && memory.TryGrow(size)
	return memory, isReserved
}

func (c *Capacity) isUnderPressure() bool {
	memory := c.memory.NewReservation(pressureCeiling)
	return memory.GetPressure().IsExceeded() || c.connCount.Load() > pressureConnsPerDescriptor*netpoll.GetFreeDescriptors()
}

// ReclaimConnections closes the listeners' unused connections, oldest first, whenever
// memory or descriptors are under pressure. It returns when ctx ends.
func (c *Capacity) ReclaimConnections(ctx context.Context, listeners []*Listener) {
	periodic.Run(ctx, reclaimInterval, func() {
		if c.isUnderPressure() {
			reclaimOldest(listeners, monotime.Now())
		}
	})
}

// reclaimOldest closes an eighth of the unused connections.
func reclaimOldest(listeners []*Listener, now monotime.Instant) {
	type candidate struct {
		conn          *conn
		reclaimableAt monotime.Instant
	}
	var candidates []candidate
	for _, l := range listeners {
		l.forEachConn(func(c *conn) {
			if at := c.getReclaimableAt(); at != 0 && at <= now {
				candidates = append(candidates, candidate{c, at})
			}
		})
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.reclaimableAt, b.reclaimableAt) })
	for _, oldest := range candidates[:(len(candidates)+7)/8] {
		oldest.conn.reclaim()
	}
}

// getReclaimableAt returns from when the connection may be closed under pressure, or
// zero while it has a request.
func (c *conn) getReclaimableAt() monotime.Instant {
	if since := monotime.Instant(c.SlowSince.Load()); since != 0 {
		return since.Add(minSlowTime)
	}
	if http2 := c.http2.Load(); http2 != nil {
		if since := http2.GetIdleSince(); since != 0 {
			return since.Add(minIdleTime)
		}
	} else if c.Socket.IsParked(c) {
		return monotime.Instant(c.idleSince.Load()).Add(minIdleTime)
	}
	return 0
}

// reclaim ends the connection as its timeout would.
func (c *conn) reclaim() {
	c.listener.countFailure(failureReclaimed)
	switch http2 := c.http2.Load(); {
	case c.SlowSince.Load() != 0:
		_ = c.Socket.SetDeadline(netpoll.ExpiredDeadline.Time()) // It cannot fail.
	case http2 != nil:
		http2.GoAway()
	default:
		c.Socket.ShortenIdleDeadline(netpoll.ExpiredDeadline, c)
	}
}
