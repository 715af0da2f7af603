package store

import (
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tidegate/tidegate/internal/redisconn"
)

//go:embed sync.lua
var syncSource string

var (
	syncScript    = redis.NewScript(syncSource)
	acquireScript = redis.NewScript(`
		local holder = redis.call('GET', KEYS[1])
		if holder and holder ~= ARGV[1] then return holder end
		redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
		return ARGV[1]`)
	releaseScript = redis.NewScript(`
		return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0`)
)

// A RedisStore is the Store of a cluster.
type RedisStore struct {
	watcherSet
	client redis.UniversalClient
	keys   redisconn.Keys
}

// NewRedisStore returns a store that connects on first use. It receives hints only during Run.
func NewRedisStore(url redisconn.URL, keys redisconn.Keys) *RedisStore {
	return &RedisStore{client: url.NewClient(), keys: keys}
}

// Client returns the store's client, for commands that do not block.
func (s *RedisStore) Client() redis.UniversalClient { return s.client }

// Run subscribes to hints until ctx ends.
func (s *RedisStore) Run(ctx context.Context) {
	subscription := s.client.Subscribe(ctx, s.keys.Key("hints", "channel"))
	defer subscription.Close()
	messages := subscription.ChannelWithSubscriptions()
	for {
		select {
		case <-ctx.Done():
			return
		case message := <-messages:
			if hint, ok := message.(*redis.Message); ok {
				s.notifyWatchers(hint.Payload)
			} else {
				s.notifyWatchers(allTopics) // Hints may have been lost before this (re)subscription.
			}
		}
	}
}

// Close closes the connections.
func (s *RedisStore) Close() error { return s.client.Close() }

// Sync implements Store.
func (s *RedisStore) Sync(ctx context.Context, table Table, since Cursor, writes ...Record) (Changes, error) {
	const fixedArgCount, argsPerWrite, replyHeaderLength = 5, 4, 5 // See sync.lua.
	keys := []string{s.keys.Key(table.Name, "records"), s.keys.Key(table.Name, "versions"), s.keys.Key(table.Name, "expiries")}
	args := make([]any, 0, fixedArgCount+argsPerWrite*len(writes))
	args = append(args, rand.Text(), since.epoch, since.version, table.MaxRecords, table.IsPaged)
	for _, r := range writes {
		args = append(args, r.Key, max(r.Timestamp.UnixMicro(), 0), max(r.TTL.Microseconds(), 0), r.Value)
	}
	reply, err := syncScript.Run(ctx, s.client, keys, args...).Slice()
	if err != nil {
		return Changes{}, err
	}
	if len(reply) < replyHeaderLength {
		return Changes{}, fmt.Errorf("sync script returned %d values, expected at least %d", len(reply), replyHeaderLength)
	}
	getInt := func(i int) int64 { n, _ := reply[i].(int64); return n }
	getString := func(i int) string { s, _ := reply[i].(string); return s }
	changes := Changes{
		Now: time.UnixMicro(getInt(0)), Cursor: Cursor{getString(1), getInt(2)}, IsFull: getInt(3) == 1, HasMore: getInt(4) == 1,
	}
	for i := replyHeaderLength; i+1 < len(reply); i += 2 {
		if r, ok := parseRecord(getString(i), getString(i+1)); ok {
			changes.Records = append(changes.Records, r)
		}
	}
	return changes, nil
}

// parseRecord parses the stored form "TIMESTAMP TTL VALUE", whose times are in microseconds.
func parseRecord(key, stored string) (Record, bool) {
	parts := strings.SplitN(stored, " ", 3)
	if len(parts) < 3 {
		return Record{}, false
	}
	timestamp, timestampErr := strconv.ParseInt(parts[0], 10, 64)
	ttl, ttlErr := strconv.ParseInt(parts[1], 10, 64)
	r := Record{Key: key, Value: []byte(parts[2]), Timestamp: time.UnixMicro(timestamp), TTL: time.Duration(ttl) * time.Microsecond}
	return r, timestampErr == nil && ttlErr == nil
}

// Hint implements Store.
func (s *RedisStore) Hint(ctx context.Context, topic string) error {
	return s.client.Publish(ctx, s.keys.Key("hints", "channel"), topic).Err()
}

// Acquire implements Store.
func (s *RedisStore) Acquire(ctx context.Context, lease, holder string, ttl time.Duration) (string, error) {
	return acquireScript.Run(ctx, s.client, []string{s.keys.Key(lease, "lease")}, holder, max(ttl.Milliseconds(), 1)).Text()
}

// Release implements Store.
func (s *RedisStore) Release(ctx context.Context, lease, holder string) error {
	return releaseScript.Run(ctx, s.client, []string{s.keys.Key(lease, "lease")}, holder).Err()
}
