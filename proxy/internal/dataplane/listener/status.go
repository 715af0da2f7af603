package listener

import (
	"github.com/prometheus/client_golang/prometheus"
)

// A failureKind is a cause of losing a connection or a request outside any route.
type failureKind int

const (
	failureMaxConnections failureKind = iota
	failureAccept
	failureProxyHeader
	failureTLSHandshake
	failurePanic
	failureReclaimed
)

var failureLabels = [...]string{"max_connections", "accept", "proxy_header", "tls_handshake", "panic", "reclaimed"}

func (l *Listener) countFailure(kind failureKind) { l.failureCounts[kind].Add(1) }

// Status describes a listener.
type Status struct {
	Address        string            `json:"address"` // As configured.
	TLS            bool              `json:"tls"`
	Connections    int               `json:"connections"`
	MaxConnections int               `json:"max_connections"`
	Accepted       uint64            `json:"accepted"`
	Failures       map[string]uint64 `json:"failures"` // By cause.
}

// Status returns the listener's current state.
func (l *Listener) Status() Status {
	s := Status{Address: l.address, Accepted: l.acceptedCount.Load(), Failures: map[string]uint64{}}
	if setup := l.setup.Load(); setup != nil {
		s.TLS, s.MaxConnections = setup.TLS != nil, setup.Config.MaxConnections
	}
	for kind, label := range failureLabels {
		s.Failures[label] = l.failureCounts[kind].Load()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s.Connections = len(l.conns)
	return s
}

var (
	openDesc = prometheus.NewDesc("tidegate_listener_connections",
		"Client connections that are open.", []string{"listener"}, nil)
	acceptedDesc = prometheus.NewDesc("tidegate_listener_accepted_total",
		"Client connections accepted.", []string{"listener"}, nil)
	failuresDesc = prometheus.NewDesc("tidegate_listener_failures_total",
		"Connections and requests that failed outside any route, by cause.", []string{"listener", "cause"}, nil)
)

// A Collector exports listeners' metrics.
type Collector []*Listener

// Describe implements prometheus.Collector.
func (Collector) Describe(descs chan<- *prometheus.Desc) {
	descs <- openDesc
	descs <- acceptedDesc
	descs <- failuresDesc
}

// Collect implements prometheus.Collector.
func (c Collector) Collect(metrics chan<- prometheus.Metric) {
	for _, l := range c {
		s := l.Status()
		metrics <- prometheus.MustNewConstMetric(openDesc, prometheus.GaugeValue, float64(s.Connections), s.Address)
		metrics <- prometheus.MustNewConstMetric(acceptedDesc, prometheus.CounterValue, float64(s.Accepted), s.Address)
		for cause, count := range s.Failures {
			metrics <- prometheus.MustNewConstMetric(failuresDesc, prometheus.CounterValue, float64(count), s.Address, cause)
		}
	}
}
