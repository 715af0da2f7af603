package source

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

const (
	// celeryBindingPrefix and an exchange's name make the key of its set of bindings.
	celeryBindingPrefix   = "_kombu.binding."
	celeryDefaultExchange = "celery"
	celeryMaxPriority     = 9
)

// A celeryQueue derives the keys of a queue's priority lists: NAME + sep + PRIORITY.
// They depend on the transport options priority_steps and sep, so it covers
// every priority, and takes sep from the queue's binding.
type celeryQueue struct {
	prefix, name string
	priorityKeys []string
}

// newCeleryQueue returns a queue that, until a binding is found, assumes the
// default sep or the one in Celery's manual.
func newCeleryQueue(prefix, name string) *celeryQueue {
	q := &celeryQueue{prefix: prefix, name: name}
	q.setSeparators([]string{"\x06\x16", ":"})
	return q
}

func (q *celeryQueue) setSeparators(separators []string) {
	q.priorityKeys = nil
	for _, separator := range separators {
		for priority := 1; priority <= celeryMaxPriority; priority++ {
			q.priorityKeys = append(q.priorityKeys, q.prefix+q.name+separator+strconv.Itoa(priority))
		}
	}
}

// requestBindings queues a read of each exchange that Celery binds the queue to by default.
func (q *celeryQueue) requestBindings(ctx context.Context, pipe redis.Pipeliner) []*redis.StringSliceCmd {
	return []*redis.StringSliceCmd{
		pipe.SMembers(ctx, q.prefix+celeryBindingPrefix+q.name),
		pipe.SMembers(ctx, q.prefix+celeryBindingPrefix+celeryDefaultExchange),
	}
}

// updatePriorityKeys takes the completed commands of requestBindings. It keeps the
// current keys if they found no binding of the queue.
func (q *celeryQueue) updatePriorityKeys(commands []*redis.StringSliceCmd) {
	var separators []string
	for _, command := range commands {
		for _, binding := range command.Val() {
			if separator := parseCelerySeparator(binding, q.name); separator != "" && !slices.Contains(separators, separator) {
				separators = append(separators, separator)
			}
		}
	}
	if len(separators) > 0 {
		q.setSeparators(separators)
	}
}

// parseCelerySeparator returns sep if binding is ROUTING_KEY + sep + sep + queue,
// as a direct exchange writes it, and otherwise "".
func parseCelerySeparator(binding, queue string) string {
	const maxSeparatorLength = 16
	rest, found := strings.CutSuffix(binding, queue)
	if !found {
		return ""
	}
	for length := min(len(rest)/2, maxSeparatorLength); length > 0; length-- {
		if separator := rest[len(rest)-length:]; strings.HasSuffix(rest, separator+separator) {
			return separator
		}
	}
	return ""
}
