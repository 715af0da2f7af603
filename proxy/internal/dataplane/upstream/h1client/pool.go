package h1client

import (
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

const maxShards = 16

// A pool holds a server's idle connections in LIFO order, so that those left over from a burst expire.
// It is sharded to limit lock contention: a caller passes any number as a hint, and searches the
// other shards only when the one that the hint selects is empty.
type pool []shard

type shard struct {
	mu       sync.Mutex
	conns    []*Conn
	isClosed bool
	hasConns atomic.Bool // Lets take skip the shard without locking it.
	_        [24]byte    // Pads the shard to a cache line.
}

func newPool() pool { return make(pool, min(runtime.GOMAXPROCS(0), maxShards)) }

// take removes and returns an idle connection, or returns nil.
func (p pool) take(shardHint uint32) *Conn {
	for i := range uint32(len(p)) {
		if s := &p[(shardHint+i)%uint32(len(p))]; s.hasConns.Load() {
			if conn := s.pop(); conn != nil {
				return conn
			}
		}
	}
	return nil
}

func (s *shard) pop() *Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.conns) - 1
	if last < 0 {
		return nil
	}
	conn := s.conns[last]
	s.conns = slices.Delete(s.conns, last, last+1)
	if last == 0 {
		s.hasConns.Store(false)
	}
	return conn
}

// put adds conn to the pool, or closes it if the pool is closed.
func (p pool) put(shardHint uint32, conn *Conn) {
	s := &p[shardHint%uint32(len(p))]
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isClosed {
		conn.Close()
		return
	}
	s.conns = append(s.conns, conn)
	if len(s.conns) == 1 {
		s.hasConns.Store(true)
	}
}

// closeIdle closes the connections that have been idle since before cutoff, outside the locks.
func (p pool) closeIdle(cutoff monotime.Instant) {
	var expired []*Conn
	p.forEachShard(func(s *shard) {
		for _, conn := range s.conns {
			if conn.idleSince < cutoff {
				expired = append(expired, conn)
			}
		}
		s.conns = slices.DeleteFunc(s.conns, func(conn *Conn) bool { return conn.idleSince < cutoff })
		s.hasConns.Store(len(s.conns) > 0)
	})
	for _, conn := range expired {
		conn.Close()
	}
}

// close closes every connection, including those that are put back later.
func (p pool) close() {
	p.forEachShard(func(s *shard) { s.isClosed = true })
	p.closeIdle(math.MaxInt64)
}

// forEachShard calls f on every shard, under the shard's lock.
func (p pool) forEachShard(f func(*shard)) {
	for i := range p {
		p[i].mu.Lock()
		f(&p[i])
		p[i].mu.Unlock()
	}
}
