package host

import (
	"bytes"
	"sync"
)

// maxQueues bounds a store's queues, each of which has a goroutine for each gate that consumes it.
const maxQueues = 256

// A SharedQueue is a FIFO queue whose items count toward the limit of its SharedStore. It is safe for concurrent use.
type SharedQueue struct {
	store   *SharedStore
	readyCh chan struct{}

	mu            sync.Mutex
	items         [][]byte
	notifications int // The enqueued items that no consumer has been told of.
}

// OpenQueue returns the queue called name, creating it if necessary, or ErrFull.
func (s *SharedStore) OpenQueue(name string) (*SharedQueue, error) {
	s.queuesMu.Lock()
	defer s.queuesMu.Unlock()
	if q := s.queues[name]; q != nil {
		return q, nil
	}
	if len(s.queues) == maxQueues {
		return nil, ErrFull
	}
	if err := s.reserveBytes(int64(valueOverhead + len(name))); err != nil {
		return nil, err
	}
	s.queues[name] = &SharedQueue{store: s, readyCh: make(chan struct{}, 1)}
	return s.queues[name], nil
}

// FindQueue returns the queue called name, or nil.
func (s *SharedStore) FindQueue(name string) *SharedQueue {
	s.queuesMu.Lock()
	defer s.queuesMu.Unlock()
	return s.queues[name]
}

// Enqueue appends a copy of item, or returns ErrFull.
func (q *SharedQueue) Enqueue(item []byte) error {
	if err := q.store.reserveBytes(int64(valueOverhead + len(item))); err != nil {
		return err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.items = append(q.items, bytes.Clone(item))
	q.notifications++
	q.signalReady()
	return nil
}

// Dequeue removes and returns the oldest item.
func (q *SharedQueue) Dequeue() (item []byte, found bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.items) == 0 {
		return nil, false
	}
	item, q.items[0] = q.items[0], nil
	q.items = q.items[1:]
	q.notifications = min(q.notifications, len(q.items))
	q.store.bytes.Add(-int64(valueOverhead + len(item)))
	return item, true
}

// AwaitNotification blocks until an item has been enqueued and returns true, once for each
// item and for only one of the callers. It returns false when stopCh is closed.
func (q *SharedQueue) AwaitNotification(stopCh <-chan struct{}) bool {
	for {
		select {
		case <-stopCh:
			return false
		case <-q.readyCh:
		}
		if q.takeNotification() {
			return true
		}
	}
}

func (q *SharedQueue) takeNotification() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.notifications == 0 {
		return false
	}
	q.notifications--
	q.signalReady()
	return true
}

func (q *SharedQueue) signalReady() {
	select {
	case q.readyCh <- struct{}{}:
	default:
	}
}
