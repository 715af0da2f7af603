package plugin

import (
	"strings"
	"time"
)

// Config reads the gate's config table and declares the gauges, cells and metrics that the policy uses.
// Its methods may be called only from the function passed to Register.
//
// The host rejects values of the wrong type and keys that the policy does not read.
// Nested values have dotted keys, such as "limits.free" or "paths.0".
type Config struct{ guest *guest }

// Require makes the configuration fail to load if any of keys is missing.
func (c *Config) Require(keys ...string) {
	for _, key := range keys {
		c.guest.host.configRequire(key)
	}
}

// Reject makes the configuration fail to load, with message reported at key. An empty key means the whole table.
func (c *Config) Reject(key, message string) { c.guest.host.configReject(key, message) }

// Number returns the number at key, or fallback if key is missing.
func (c *Config) Number(key string, fallback float64) float64 {
	return c.guest.host.configNumber(key, fallback)
}

// Duration returns the duration at key, such as "250ms", or fallback if key is missing.
func (c *Config) Duration(key string, fallback time.Duration) time.Duration {
	return time.Duration(c.guest.host.configDuration(key, int64(fallback)))
}

// Bool returns the boolean at key, or fallback if key is missing.
func (c *Config) Bool(key string, fallback bool) bool { return c.guest.host.configBool(key, fallback) }

// Text returns the string at key, or fallback if key is missing.
func (c *Config) Text(key, fallback string) string {
	if value, found := c.guest.host.configText(key); found {
		return value
	}
	return fallback
}

// Choice returns the element of words that matches the value at key, ignoring case, or words[0] if key is missing.
func (c *Config) Choice(key string, words ...string) string {
	return words[c.guest.host.configChoice(key, strings.Join(words, ","))]
}

// Keys returns the sorted keys of the table at key, or the indices of the list at key.
func (c *Config) Keys(key string) (keys []string) {
	for {
		child, found := c.guest.host.configChild(key, int32(len(keys)))
		if !found {
			return keys
		}
		keys = append(keys, child)
	}
}

// Texts returns the list of strings at key. A single value is treated as a list of one.
func (c *Config) Texts(key string) []string {
	items := c.Keys(key)
	for i, index := range items {
		items[i] = c.Text(key+"."+index, "")
	}
	return items
}

// Gauge returns the gauge called name, which the gate must list under "gauges". An empty name selects the only one.
func (c *Config) Gauge(name string) Gauge { return Gauge{c.guest.frame, c.guest.host.useGauge(name)} }

// Gauges returns all of the gate's gauges, in the configured order.
func (c *Config) Gauges() []Gauge {
	gauges := make([]Gauge, c.guest.host.gaugeCount())
	for i := range gauges {
		gauges[i] = Gauge{c.guest.frame, int32(i)}
	}
	return gauges
}

// Output returns the gauge called name, which the gate must list under "publishes". An empty name selects the only one.
func (c *Config) Output(name string) Output { return Output{c.guest.host.useOutput(name)} }

// Cell returns the cell called name. A policy can have at most 32 cells.
func (c *Config) Cell(name string) Cell { return Cell{c.guest.frame, c.guest.host.useCell(name)} }

// Shared returns the key-value store shared by all of the gate's instances.
func (c *Config) Shared() Shared { return Shared{c.guest} }

// Log returns the node's log.
func (c *Config) Log() Log { return Log{c.guest} }

// Counter defines a metric to which Record adds.
func (c *Config) Counter(name string) Metric { return c.defineMetric(kindCounter, name) }

// Level defines a metric that Record sets, exported as a Prometheus gauge.
func (c *Config) Level(name string) Metric { return c.defineMetric(kindLevel, name) }

// Summary defines a metric with the count and sum of the recorded values.
func (c *Config) Summary(name string) Metric { return c.defineMetric(kindSummary, name) }

func (c *Config) defineMetric(kind int32, name string) Metric {
	return Metric{c.guest, c.guest.host.defineMetric(kind, name)}
}
