// Package waitqueue orders the requests that wait for a permit, and decides when
// some of them must be refused. It has no locks, clocks or I/O. Times are in seconds.
package waitqueue

import "container/heap"

// Levels is the number of priorities. Level zero is the most important.
const Levels = 4

// maxSpareTenants is how many unused tenant queues survive Shrink.
const maxSpareTenants = 256

// A Waiter is a request in a Queue. Value is the caller's.
type Waiter[T any] struct {
	Value  T
	Level  int
	Tenant uint64
	Since  float64

	link  Link[*Waiter[T]]
	queue *tenantQueue[T] // Nil unless it is waiting.
}

// IsWaiting reports whether the waiter is in a queue.
func (w *Waiter[T]) IsWaiting() bool { return w.queue != nil }

// A tenantQueue holds the waiters of one tenant at one level, the oldest first.
// It exists only while it has any.
type tenantQueue[T any] struct {
	waiters   List[*Waiter[T]]
	link      Link[*tenantQueue[T]]
	heapIndex int
}

type priorityLevel[T any] struct {
	tenants  map[uint64]*tenantQueue[T]
	rotation List[*tenantQueue[T]] // The next to be served first.
	longest  tenantHeap[T]
	length   int
}

// A Queue orders waiters strictly by priority, and then round robin by tenant.
// Evictions fall on the lowest priority, and there on the tenant with the most
// waiters. The zero value is empty.
type Queue[T any] struct {
	levels [Levels]priorityLevel[T]
	length int
	spare  List[*tenantQueue[T]]
}

// Len counts the waiters.
func (q *Queue[T]) Len() int { return q.length }

// Shrink frees the memory of an empty queue that once had many tenants.
func (q *Queue[T]) Shrink() {
	if q.length == 0 && q.spare.Len() > maxSpareTenants {
		*q = Queue[T]{}
	}
}

// CountByLevel counts the waiters at each level.
func (q *Queue[T]) CountByLevel() (counts [Levels]int) {
	for level := range q.levels {
		counts[level] = q.levels[level].length
	}
	return counts
}

// Push adds a waiter that is newer than all others.
func (q *Queue[T]) Push(w *Waiter[T]) {
	level := &q.levels[w.Level]
	tenant, isKnown := level.tenants[w.Tenant]
	if !isKnown {
		tenant = q.addTenant(level, w.Tenant)
	}
	w.queue = tenant
	tenant.waiters.PushBack(&w.link, w)
	q.length++
	level.length++
	if isKnown {
		heap.Fix(&level.longest, tenant.heapIndex)
	} else {
		heap.Push(&level.longest, tenant)
	}
}

func (q *Queue[T]) addTenant(level *priorityLevel[T], key uint64) (tenant *tenantQueue[T]) {
	if q.spare.Len() > 0 {
		tenant = q.spare.Front()
		q.spare.Remove(&tenant.link)
	} else {
		tenant = new(tenantQueue[T])
	}
	if level.tenants == nil {
		level.tenants = map[uint64]*tenantQueue[T]{}
	}
	level.tenants[key] = tenant
	level.rotation.PushBack(&tenant.link, tenant)
	return tenant
}

// Remove removes a waiter that is in the queue, and returns it.
func (q *Queue[T]) Remove(w *Waiter[T]) *Waiter[T] {
	level, tenant := &q.levels[w.Level], w.queue
	tenant.waiters.Remove(&w.link)
	w.queue = nil
	q.length--
	level.length--
	if tenant.waiters.Len() > 0 {
		heap.Fix(&level.longest, tenant.heapIndex)
		return w
	}
	heap.Remove(&level.longest, tenant.heapIndex)
	delete(level.tenants, w.Tenant)
	level.rotation.Remove(&tenant.link)
	q.spare.PushBack(&tenant.link, tenant)
	return w
}

// GetHighestLevel returns the most important level with a waiter, or the last level.
func (q *Queue[T]) GetHighestLevel() (level int) {
	for level < Levels-1 && q.levels[level].length == 0 {
		level++
	}
	return level
}

func (q *Queue[T]) getLowestLevel() int {
	level := Levels - 1
	for level > 0 && q.levels[level].length == 0 {
		level--
	}
	return level
}

// Peek returns the waiter that Pop would remove.
func (q *Queue[T]) Peek(newestFirst bool) *Waiter[T] {
	rotation := &q.levels[q.GetHighestLevel()].rotation
	if newestFirst {
		return rotation.Back().waiters.Back()
	}
	return rotation.Front().waiters.Front()
}

// Pop removes the next waiter from a queue that is not empty.
//
// That is the oldest of the tenant that has waited longest for its turn. With
// newestFirst, which suits a queue in which some will never be served, both
// orders are reversed, so that those who are served have hardly waited.
func (q *Queue[T]) Pop(newestFirst bool) *Waiter[T] {
	rotation := &q.levels[q.GetHighestLevel()].rotation
	if newestFirst {
		tenant := rotation.Back()
		rotation.Remove(&tenant.link)
		rotation.PushFront(&tenant.link, tenant)
		return q.Remove(tenant.waiters.Back())
	}
	tenant := rotation.Front()
	rotation.Remove(&tenant.link)
	rotation.PushBack(&tenant.link, tenant)
	return q.Remove(tenant.waiters.Front())
}

// Evict removes the waiter that should be refused first, from a queue that is not empty.
func (q *Queue[T]) Evict() *Waiter[T] {
	return q.Remove(q.levels[q.getLowestLevel()].longest[0].waiters.Front())
}

// Expire removes the waiters that came before cutoff, and passes each to onExpiry.
func (q *Queue[T]) Expire(cutoff float64, onExpiry func(*Waiter[T])) {
	for level := range q.levels {
		for _, tenant := range q.levels[level].tenants {
			for tenant.waiters.Len() > 0 && tenant.waiters.Front().Since < cutoff {
				onExpiry(q.Remove(tenant.waiters.Front()))
			}
		}
	}
}

// WouldEvict reports whether a new waiter would be among the next to be evicted.
func (q *Queue[T]) WouldEvict(level int, key uint64) bool {
	if lowest := q.getLowestLevel(); q.length == 0 || level != lowest {
		return q.length > 0 && level > lowest
	}
	length := 1
	if tenant := q.levels[level].tenants[key]; tenant != nil {
		length += tenant.waiters.Len()
	}
	return length >= q.levels[level].longest[0].waiters.Len()
}

// A tenantHeap has on top the longest queue, and of those the one with the oldest waiter.
type tenantHeap[T any] []*tenantQueue[T]

func (h tenantHeap[T]) Len() int { return len(h) }

func (h tenantHeap[T]) Less(i, j int) bool {
	a, b := &h[i].waiters, &h[j].waiters
	if a.Len() != b.Len() {
		return a.Len() > b.Len()
	}
	return a.Front().Since < b.Front().Since
}

func (h tenantHeap[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex, h[j].heapIndex = i, j
}

func (h *tenantHeap[T]) Push(x any) {
	tenant := x.(*tenantQueue[T])
	tenant.heapIndex = len(*h)
	*h = append(*h, tenant)
}

func (h *tenantHeap[T]) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
