package host

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"
)

const (
	// The token bucket that limits each plugin's log lines.
	linesPerSecond = 10
	logBurst       = 100
	maxLogLine     = 1 << 10 // In bytes.
)

// A guestLog writes a plugin's lines to the node's log in order and asynchronously, so requests never block on it.
type guestLog struct {
	log     *slog.Logger
	limiter *rate.Limiter
	dropped atomic.Uint64

	flushMu sync.Mutex // Held for a whole flush.
	mu      sync.Mutex
	pending []logLine // Non-empty while a flush is scheduled or running. Guarded by mu.
}

type logLine struct {
	level         slog.Level
	message, text string
}

func newGuestLog(log *slog.Logger) *guestLog {
	return &guestLog{log: log, limiter: rate.NewLimiter(linesPerSecond, logBurst)}
}

func (l *guestLog) isEnabled(level slog.Level) bool {
	return l.log.Enabled(context.Background(), level)
}

// write logs the first maxSize bytes of a guest's text, unless that exceeds the rate limit.
func (l *guestLog) write(level slog.Level, text []byte, maxSize int) {
	switch {
	case !l.isEnabled(level):
	case l.limiter.Allow():
		l.enqueue(logLine{level, "plugin log", SanitizeText(text, maxSize)})
	default:
		l.dropped.Add(1)
	}
}

func (l *guestLog) enqueue(line logLine) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.pending) > logBurst {
		l.dropped.Add(1)
		return
	}
	l.pending = append(l.pending, line)
	if len(l.pending) == 1 {
		go l.flush()
	}
}

func (l *guestLog) flush() {
	l.flushMu.Lock()
	defer l.flushMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	for ; len(l.pending) > 0; l.pending = l.pending[1:] {
		next := l.pending[0]
		l.mu.Unlock()
		l.log.Log(context.Background(), next.level, next.message, "text", next.text)
		l.mu.Lock()
	}
}
