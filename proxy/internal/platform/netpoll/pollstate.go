package netpoll

import (
	"cmp"
	"math"
	"os"
	"sync"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// ExpiredDeadline is a deadline in the past: it ends the current wait and prevents later ones.
const ExpiredDeadline monotime.Instant = 1

const noDeadline monotime.Instant = math.MaxInt64

// A pollState is the readiness, the waiter and the deadline of one direction of a connection.
//
// Deadlines are exact, but rarely touch the timer or the clock: the timer may fire before
// the deadline, and is then reset. A busy connection thus resets it once per timeout, not
// once per request.
type pollState struct {
	mu            sync.Mutex
	isReady       bool  // The poller has reported an event since the last system call.
	hasEnded      bool  // The peer has closed, so isReady stays true.
	err           error // Why no more events will arrive.
	deadline      monotime.Instant
	timeout       time.Duration    // If not zero, the next wait converts it to the deadline.
	timerDeadline monotime.Instant // When timer fires.
	idleHandler   IdleHandler      // Set while the connection is parked.
	stateChanged  sync.Cond
	timer         *time.Timer
}

func (s *pollState) init() {
	s.stateChanged.L = &s.mu
	s.isReady = true
	s.deadline, s.timerDeadline = noDeadline, noDeadline
}

// consumeReady returns and clears the edge-triggered ready flag. Call markReady if the
// system call that follows may have left data unread.
func (s *pollState) consumeReady() (wasReady bool) {
	s.mu.Lock()
	wasReady, s.isReady = s.isReady, s.hasEnded
	s.mu.Unlock()
	return wasReady
}

// waitUntilReady waits for the ready flag, and clears it.
func (s *pollState) waitUntilReady() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.isReady {
		if s.err != nil {
			return s.err
		}
		if s.timeout != 0 {
			s.deadline, s.timeout = monotime.Now().Add(s.timeout), 0
		}
		if err := s.armTimer(); err != nil {
			return err
		}
		s.stateChanged.Wait()
	}
	s.isReady = s.hasEnded
	return nil
}

// markReady sets the ready flag without an event from the poller.
func (s *pollState) markReady() {
	s.mu.Lock()
	s.isReady = true
	s.mu.Unlock()
}

// notify records an event from the poller. It returns the parked handler to wake, if any.
func (s *pollState) notify(hasEnded bool) (handler IdleHandler) {
	s.mu.Lock()
	s.isReady = true
	s.hasEnded = s.hasEnded || hasEnded
	handler, s.idleHandler = s.idleHandler, nil
	s.mu.Unlock()
	s.stateChanged.Signal()
	return handler
}

func (s *pollState) setDeadline(deadline monotime.Instant) {
	s.mu.Lock()
	s.deadline, s.timeout = cmp.Or(deadline, noDeadline), 0
	if s.deadline < s.timerDeadline {
		s.endWaitIfDue()
	}
	s.mu.Unlock()
}

func (s *pollState) setTimeout(timeout time.Duration) {
	s.mu.Lock()
	s.timeout = timeout
	s.mu.Unlock()
}

// fail ends the current wait and all later ones with err.
func (s *pollState) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = err
	if s.timer != nil {
		s.timer.Stop()
	}
	s.endWaitIfDue()
}

func (s *pollState) handleTimer() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timerDeadline = noDeadline
	s.endWaitIfDue()
}

// endWaitIfDue has a blocked goroutine check the state again, or expires a parked handler
// after an error or the deadline. The caller holds mu.
func (s *pollState) endWaitIfDue() {
	if s.idleHandler == nil {
		s.stateChanged.Signal()
	} else if s.err != nil || s.armTimer() != nil {
		go s.idleHandler.Expire()
		s.idleHandler = nil
	}
}

// armTimer ensures that the timer fires no later than the deadline, or returns
// os.ErrDeadlineExceeded if that has passed. The caller holds mu.
func (s *pollState) armTimer() error {
	if s.deadline == ExpiredDeadline {
		return os.ErrDeadlineExceeded
	}
	if s.deadline >= s.timerDeadline {
		return nil
	}
	remaining := s.deadline.Sub(monotime.Now())
	if remaining <= 0 {
		return os.ErrDeadlineExceeded
	}
	s.timerDeadline = s.deadline
	if s.timer == nil {
		s.timer = time.AfterFunc(remaining, s.handleTimer)
	} else {
		s.timer.Reset(remaining)
	}
	return nil
}
