package event

import (
	"context"
	"log/slog"
	"time"
)

// A Logger writes one process's events to its log in the background, so that Record
// never waits for the log sink.
type Logger struct {
	nodeName    string
	startTime   time.Time
	log         *slog.Logger
	events      <-chan Event
	unsubscribe context.CancelFunc
}

// NewLogger subscribes to journal. It ignores the events of other nodes, and those before
// startTime, which come from an earlier process with the same nodeName.
func NewLogger(journal *Journal, nodeName string, startTime time.Time, log *slog.Logger) *Logger {
	ctx, cancel := context.WithCancel(context.Background())
	return &Logger{nodeName, startTime, log, journal.Subscribe(ctx), cancel}
}

// Run logs events until ctx is done and the subscription's buffer is empty.
func (l *Logger) Run(ctx context.Context) {
	context.AfterFunc(ctx, l.unsubscribe)
	for e := range l.events {
		if e.Node != l.nodeName || e.Time.Before(l.startTime) {
			continue
		}
		level := slog.LevelInfo
		if e.Kind.GetDefinition().IsWarning {
			level = slog.LevelWarn
		}
		l.log.Log(ctx, level, e.Message, "kind", e.Kind, "subject", e.Subject)
	}
}

// Close ends the subscription.
func (l *Logger) Close() error {
	l.unsubscribe()
	return nil
}
