package h2conn

import (
	"math/bits"
	"sync"

	"github.com/tidegate/tidegate/proxy/internal/platform/membudget"
)

const minBufferSize = 2 << 10

// bufferPools[i] holds *[]byte with a capacity of 1<<i bytes.
var bufferPools [bits.UintSize]sync.Pool

// A buffer is a byte queue in pooled memory. An empty buffer holds none, so idle
// connections and streams cost nothing. Its capacity is charged to the reservation that
// its methods are given.
type buffer struct {
	data   []byte
	offset int     // Of the first unread byte in data.
	pooled *[]byte // The pool's handle for data.
}

func (b *buffer) len() int { return len(b.data) - b.offset }

// getGrowth returns by how many bytes reserve(size) would raise the capacity.
func (b *buffer) getGrowth(size int) int {
	if b.len()+size <= cap(b.data) {
		return 0
	}
	return 1<<bits.Len(uint(max(b.len()+size, minBufferSize)-1)) - cap(b.data)
}

// reserve makes room to append size bytes to b.data.
func (b *buffer) reserve(size int, memory *membudget.Reservation) {
	if len(b.data)+size <= cap(b.data) {
		return
	}
	unread, growth := b.data[b.offset:], b.getGrowth(size)
	if growth == 0 {
		b.data, b.offset = append(b.data[:0], unread...), 0
		return
	}
	capacity := cap(b.data) + growth
	pooled, ok := getBufferPool(capacity).Get().(*[]byte)
	if !ok {
		pooled = new(make([]byte, 0, capacity))
	}
	grown := buffer{data: append(*pooled, unread...), pooled: pooled}
	b.release(memory)
	memory.Grow(int64(capacity))
	*b = grown
}

func (b *buffer) release(memory *membudget.Reservation) {
	if b.pooled != nil {
		memory.Grow(-int64(cap(b.data)))
		getBufferPool(cap(b.data)).Put(b.pooled)
		*b = buffer{}
	}
}

func getBufferPool(capacity int) *sync.Pool { return &bufferPools[bits.TrailingZeros(uint(capacity))] }
