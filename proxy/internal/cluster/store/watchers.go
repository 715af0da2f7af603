package store

import (
	"context"
	"sync"
)

// A watcherSet dispatches hints to the watchers in this process.
type watcherSet struct {
	mu     sync.Mutex
	topics map[*func()]string
}

// Watch implements Store.
func (w *watcherSet) Watch(ctx context.Context, topic string, wake func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.topics == nil {
		w.topics = map[*func()]string{}
	}
	w.topics[&wake] = topic
	context.AfterFunc(ctx, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.topics, &wake)
	})
}

// allTopics is the topic that matches every watcher.
const allTopics = "*"

func (w *watcherSet) notifyWatchers(topic string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for wake, watched := range w.topics {
		if watched == topic || topic == allTopics {
			(*wake)()
		}
	}
}
