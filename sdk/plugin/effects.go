package plugin

import "time"

// Shared is a store of counters and values shared by all of a gate's instances on one node.
// Entries survive reloads and new plugin versions. A ttl of zero means no expiry.
type Shared struct{ guest *guest }

// Add adds delta to the counter at key and returns the sum. A counter starts at zero and
// expires ttl after its creation. While the store is full, new counters are not stored.
func (s Shared) Add(key string, delta int64, ttl time.Duration) int64 {
	return s.guest.host.sharedAdd(key, delta, int64(ttl))
}

// Count returns the counter at key, or zero if there is none.
func (s Shared) Count(key string) int64 { return s.Add(key, 0, 0) }

// Get returns the value at key and whether it exists.
func (s Shared) Get(key string) (value string, found bool) { return s.guest.host.sharedGet(key) }

// Set stores a value of up to 64 KiB that expires after ttl. It returns false if the store is full.
func (s Shared) Set(key, value string, ttl time.Duration) bool {
	return s.guest.host.sharedSet(key, value, int64(ttl))
}

// Delete removes the counter or value at key.
func (s Shared) Delete(key string) { s.guest.host.sharedDelete(key) }

// A Metric is a plugin-defined metric that the node exports to Prometheus.
type Metric struct {
	guest *guest
	id    int32
}

const (
	kindCounter = iota
	kindLevel
	kindSummary
)

// Record sets a level to value, or adds value to a counter or summary.
func (m Metric) Record(value float64) { m.guest.host.record(m.id, value) }

// Log writes to the node's log, which is limited to ten lines per second per plugin.
type Log struct{ guest *guest }

const levelDebug, levelInfo, levelWarn, levelError = 0, 1, 2, 3

// Debug logs message at debug level.
func (l Log) Debug(message string) { l.guest.host.log(levelDebug, message) }

// Info logs message at info level.
func (l Log) Info(message string) { l.guest.host.log(levelInfo, message) }

// Warn logs message at warning level.
func (l Log) Warn(message string) { l.guest.host.log(levelWarn, message) }

// Error logs message at error level.
func (l Log) Error(message string) { l.guest.host.log(levelError, message) }
