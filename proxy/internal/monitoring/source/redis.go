package source

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tidegate/tidegate/proxy/internal/config"
)

// RedisKeys are one gauge's keys in Redis. They track which keys have ever existed,
// because Redis deletes an empty list, which is then indistinguishable from a mistyped
// name. They are not safe for concurrent use.
type RedisKeys struct {
	names       []string
	unseen      []string
	queue       string // Empty without a preset.
	marker      marker
	queueExists bool         // The queue has been found to exist.
	celery      *celeryQueue // Nil for other presets.
}

// NewRedisKeys returns the keys that cfg lists, or that its preset implies.
func NewRedisKeys(cfg config.RedisSource) *RedisKeys {
	names, marker := getQueueKeys(cfg)
	keys := &RedisKeys{names: names, unseen: slices.Clone(names), queue: cfg.Queue, marker: marker}
	if cfg.Preset == "celery" {
		keys.celery = newCeleryQueue(cfg.Prefix, cfg.Queue)
	}
	return keys
}

// getPriorityKeys returns further keys, which count only where they are lists.
func (k *RedisKeys) getPriorityKeys() []string {
	if k.celery == nil {
		return nil
	}
	return k.celery.priorityKeys
}

// A redisReader reads all the gauges on one Redis in two round trips: one for
// the keys' types, and one for their lengths. Celery's bindings take a third. Unlike
// a script, that needs only read permissions, and works across the slots of a Redis Cluster.
type redisReader struct {
	client redis.UniversalClient
	gauges []*RedisKeys
}

func (r *redisReader) Close() { _ = r.client.Close() } // It may be closed already.

func (r *redisReader) Read(ctx context.Context) []Sample {
	// go-redis applies ctx's deadline to the socket, but only Close interrupts a read on cancellation.
	defer context.AfterFunc(ctx, func() {
		if ctx.Err() == context.Canceled {
			r.Close()
		}
	})()
	r.updateCeleryKeys(ctx)
	// Each command keeps its own error, and belongs to one gauge.
	pipe, types := r.client.Pipeline(), map[string]*redis.StatusCmd{}
	for _, keys := range r.gauges {
		for _, name := range slices.Concat(keys.names, keys.getPriorityKeys()) {
			types[name] = pipe.Type(ctx, name)
		}
	}
	_, pipelineErr := pipe.Exec(ctx)
	results := make([]func() Sample, len(r.gauges))
	for i, keys := range r.gauges {
		results[i] = keys.requestLengths(ctx, pipe, types, pipelineErr)
	}
	_, _ = pipe.Exec(ctx)
	samples := make([]Sample, len(results))
	for i, result := range results {
		samples[i] = result()
		if samples[i].Err != nil {
			samples[i].Err = fmt.Errorf("redis: %w", cmp.Or(context.Cause(ctx), samples[i].Err))
		}
	}
	return samples
}

func (r *redisReader) updateCeleryKeys(ctx context.Context) {
	pipe, bindings := r.client.Pipeline(), map[*celeryQueue][]*redis.StringSliceCmd{}
	for _, keys := range r.gauges {
		if keys.celery != nil {
			bindings[keys.celery] = keys.celery.requestBindings(ctx, pipe)
		}
	}
	_, _ = pipe.Exec(ctx) // A failed command finds no binding. The next round trip reports an outage.
	for queue, commands := range bindings {
		queue.updatePriorityKeys(commands)
	}
}

// requestLengths queues the keys' length commands on pipe, and returns a function that sums
// them after pipe has run. pipelineErr is reported for a key whose TYPE command did not run.
func (k *RedisKeys) requestLengths(
	ctx context.Context, pipe redis.Pipeliner, types map[string]*redis.StatusCmd, pipelineErr error,
) func() Sample {
	var lengths []*redis.IntCmd
	for _, name := range k.names {
		kind, err := types[name].Result()
		if kind == "none" {
			continue
		}
		command := lengthCommands[kind]
		if command == nil {
			if kind != "" {
				err = fmt.Errorf("key %q is a %s, not a list, a set, a sorted set or a stream", name, kind)
			}
			return func() Sample { return Sample{Err: cmp.Or(err, pipelineErr)} }
		}
		lengths = append(lengths, command(pipe, ctx, name))
		k.unseen = slices.DeleteFunc(k.unseen, func(unseen string) bool { return unseen == name })
		k.queueExists = true
	}
	for _, name := range k.getPriorityKeys() {
		switch kind, err := types[name].Result(); kind {
		case "":
			return func() Sample { return Sample{Err: cmp.Or(err, pipelineErr)} }
		case "list":
			lengths = append(lengths, pipe.LLen(ctx, name))
			k.queueExists = true
		}
	}
	markerCmd := k.requestMarker(ctx, pipe)
	return func() Sample {
		var sum int64
		for _, length := range lengths {
			if length.Err() != nil {
				return Sample{Err: length.Err()}
			}
			sum += length.Val()
		}
		if markerCmd != nil {
			if markerCmd.Err() != nil {
				return Sample{Err: markerCmd.Err()}
			}
			k.queueExists = markerCmd.Val()
		}
		return k.toSample(float64(sum))
	}
}

var lengthCommands = map[string]func(redis.Pipeliner, context.Context, string) *redis.IntCmd{
	"list": redis.Pipeliner.LLen, "set": redis.Pipeliner.SCard, "zset": redis.Pipeliner.ZCard, "stream": redis.Pipeliner.XLen,
}

// requestMarker queues a check for the queue's marker. It returns nil without a preset, or if the queue is known to exist.
func (k *RedisKeys) requestMarker(ctx context.Context, pipe redis.Pipeliner) *redis.BoolCmd {
	switch {
	case k.queueExists || k.queue == "":
		return nil
	case k.marker.member != "":
		return pipe.SIsMember(ctx, k.marker.key, k.marker.member)
	}
	exists := redis.NewBoolCmd(ctx, "exists", k.marker.key)
	_ = pipe.Process(ctx, exists) // It only queues the command.
	return exists
}

// toSample returns sum as a sample, with a note or an error if a key or the queue has never existed.
func (k *RedisKeys) toSample(sum float64) Sample {
	switch {
	case k.queue == "" && len(k.unseen) > 0:
		return Sample{Value: sum, Note: fmt.Sprintf("never seen, so empty or mistyped: %q", k.unseen)}
	case k.queueExists:
		return Sample{Value: sum}
	case k.marker.isOptional:
		return Sample{Note: fmt.Sprintf("never seen, so empty or mistyped: the queue %q", k.queue)}
	}
	return Sample{Err: fmt.Errorf("there is no queue %q (looked for it at %q); check its name, prefix and database", k.queue, k.marker.key)}
}
