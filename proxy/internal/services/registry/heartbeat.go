package registry

import (
	"cmp"
	"crypto/sha1"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tidegate/tidegate/proxy/internal/cluster/membership"
	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
)

const (
	maxNameBytes   = 256
	maxMetricCount = 100
)

// A Heartbeat is the message with which a service instance reports that it is alive.
type Heartbeat struct {
	Application string              `json:"application"`
	Instance    string              `json:"instance,omitempty"`
	Host        string              `json:"host,omitempty"`
	Port        json.Number         `json:"port,omitempty"`
	Version     string              `json:"version,omitempty"`
	Interval    membership.Interval `json:"every,omitempty"`
	Metrics     Metrics             `json:"figures,omitempty"`
	IsStopping  bool                `json:"goodbye,omitempty"`
	// FirstSeenMicros is the Unix time of the instance's first heartbeat. The receiving node sets it.
	FirstSeenMicros int64 `json:"first,omitempty"`
}

// Metrics are the values that an instance reports, by name.
type Metrics map[string]float64

// UnmarshalJSON skips null values, which is how JavaScript encodes NaN: an unknown
// value must not count as 0.
//
// It uses gjson because a nested encoding/json call grows the stack of each sender's
// goroutine, which the garbage collector shrinks again: 20% of a heartbeat's CPU cost.
func (m *Metrics) UnmarshalJSON(data []byte) error {
	object := gjson.ParseBytes(data)
	if object.Type == gjson.Null {
		return nil
	}
	if !object.IsObject() {
		return fmt.Errorf(`"figures" is %.40s, expected an object of numbers`, object.Raw)
	}
	*m = Metrics{}
	for name, value := range object.ForEach {
		if value.Type == gjson.Null {
			continue
		}
		number, err := gauge.ParseJSONNumber(value)
		if err != nil {
			return fmt.Errorf(`%.40q in "figures": %w`, name.Str, err)
		}
		(*m)[strings.ToValidUTF8(name.Str, "\uFFFD")] = number
	}
	return nil
}

// normalize applies the defaults and validates the heartbeat.
func (h *Heartbeat) normalize() error {
	h.Application, h.Host = strings.TrimSpace(h.Application), strings.Trim(h.Host, "[] ")
	h.Interval = cmp.Or(h.Interval, membership.Interval(5*time.Second))
	if port, err := h.Port.Float64(); err == nil { // Some languages encode 9000 as 9000.0.
		h.Port = json.Number(strconv.FormatFloat(port, 'f', -1, 64))
	}
	address := strings.TrimSuffix(net.JoinHostPort(h.Host, h.Port.String()), ":")
	if h.Instance == "" && h.Host != "" {
		h.Instance = address
	}
	if _, err := strconv.ParseUint(cmp.Or(h.Port.String(), "0"), 10, 16); err != nil {
		return fmt.Errorf(`"port" is %.40s, expected an integer from 0 to 65535`, h.Port)
	}
	if u, err := url.Parse("http://" + address); err != nil || u.Hostname() != h.Host {
		return fmt.Errorf(`"host" is %.80q, expected a host name or an IP address, without a scheme or a port`, h.Host)
	}
	maxLength := max(len(h.Instance), len(h.Host), len(h.Version))
	for name := range h.Metrics {
		maxLength = max(maxLength, len(name))
	}
	switch {
	case h.Instance == "":
		return fmt.Errorf(`send "instance", or "host" and "port", to identify this instance of %.80q`, h.Application)
	case maxLength > maxNameBytes:
		return fmt.Errorf("the instance, host, version or a metric name has %d bytes, expected at most %d", maxLength, maxNameBytes)
	case len(h.Metrics) > maxMetricCount:
		return fmt.Errorf(`"figures" has %d members, expected at most %d`, len(h.Metrics), maxMetricCount)
	}
	return validateApplicationName("application", h.Application)
}

// validateApplicationName checks name, which is the value of the JSON member.
func validateApplicationName(member, name string) error {
	switch {
	case name == "" || len(name) > maxNameBytes:
		return fmt.Errorf("%q has %d bytes, expected an application name of 1 to %d", member, len(name), maxNameBytes)
	case strings.ToLower(name) == config.NodeApplication: // Folds case as getInstancesOf does; EqualFold differs.
		return fmt.Errorf("the application name %q is reserved for Tidegate's nodes", name)
	}
	return nil
}

// deriveID returns an instance ID. For a health URL, it equals Spring Boot Admin's.
func deriveID(identity string) string {
	digest := sha1.Sum([]byte(identity))
	return hex.EncodeToString(digest[:6])
}

// RecordHeartbeat records a heartbeat that was received now, and returns the instance's ID.
func (r *Registry) RecordHeartbeat(h Heartbeat) (string, error) {
	return r.recordHeartbeatAt(h, time.Time{})
}

// recordHeartbeatAt records a heartbeat with a timestamp by the store's clock, or zero for now.
func (r *Registry) recordHeartbeatAt(h Heartbeat, timestamp time.Time) (string, error) {
	if err := h.normalize(); err != nil {
		return "", err
	}
	id := deriveID(h.Application + "\x00" + h.Instance)
	if h.IsStopping {
		if _, exists := r.heartbeats.Get(id); exists || !timestamp.IsZero() {
			r.heartbeats.DeleteAt(id, timestamp, tombstoneTTL)
		}
		return id, nil
	}
	return id, admitInstance(r, r.heartbeats, id, func(previous Heartbeat) {
		h.FirstSeenMicros = cmp.Or(previous.FirstSeenMicros, time.Now().UnixMicro())
		r.heartbeats.SetAt(id, h, timestamp, recordTTL)
	})
}

func describeHeartbeat(e store.Entry[Heartbeat]) (_ Instance, firstSeen time.Time) {
	h := e.Item
	port, _ := strconv.Atoi(h.Port.String())
	return Instance{
		ID: e.Key, Application: h.Application, Instance: h.Instance, Kind: KindHeartbeat,
		Host: h.Host, Port: port, Version: h.Version, Interval: h.Interval, Metrics: h.Metrics, scheme: "http",
	}, time.UnixMicro(h.FirstSeenMicros)
}
