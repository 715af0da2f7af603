package membership

import (
	"fmt"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

// A ConnectionMonitor records an event when Redis becomes unreachable or reachable again.
// It is not safe for concurrent use.
type ConnectionMonitor struct {
	Events         event.Recorder
	isDisconnected bool
}

// Observe takes the error of the latest synchronisation with Redis, or nil.
func (m *ConnectionMonitor) Observe(clusterName string, err error) {
	switch {
	case err != nil && !m.isDisconnected:
		message := fmt.Sprintf("Redis is unreachable; using cached cluster state: %v.", err)
		m.Events.Record(event.Event{Kind: event.ClusterDisconnected, Subject: clusterName, Message: message})
	case err == nil && m.isDisconnected:
		m.Events.Record(event.Event{Kind: event.ClusterConnected, Subject: clusterName, Message: "Redis is reachable again."})
	}
	m.isDisconnected = err != nil
}
