package h2conn

import (
	"os"
	"sync"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// A waiter is a condition variable with a deadline, for one goroutine at a time. Wake-ups may
// be spurious, which lets the timer keep running from one wait to the next: a busy stream
// object resets it once per timeout, not once per request.
type waiter struct {
	wakeCh  chan struct{}
	timer   *time.Timer
	firesAt monotime.Instant
}

func (w *waiter) wake() {
	select {
	case w.wakeCh <- struct{}{}:
	default:
	}
}

// wait releases mu until wake is called. It returns os.ErrDeadlineExceeded if deadline has
// passed already. A zero deadline means none.
func (w *waiter) wait(mu *sync.Mutex, deadline monotime.Instant) error {
	if deadline != 0 {
		now := monotime.Now()
		if now >= deadline {
			return os.ErrDeadlineExceeded
		}
		if w.firesAt <= now || w.firesAt > deadline {
			w.startTimer(deadline.Sub(now))
			w.firesAt = deadline
		}
	}
	mu.Unlock()
	<-w.wakeCh
	mu.Lock()
	return nil
}

func (w *waiter) startTimer(delay time.Duration) {
	if w.timer == nil {
		w.timer = time.AfterFunc(delay, w.wake)
	} else {
		w.timer.Reset(delay)
	}
}
