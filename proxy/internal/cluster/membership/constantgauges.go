package membership

import (
	"maps"
	"sync"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
)

const (
	// A gauge that has kept its value for storeAfterHeartbeats heartbeats is stored separately,
	// and omitted from the heartbeat after omitAfterHeartbeats, when other nodes have read it.
	storeAfterHeartbeats, omitAfterHeartbeats = 3, 5
	constantGaugesTTL                         = time.Hour
)

// constantGauges keeps the gauges that do not change out of heartbeats, which every
// node reads from every other. It is safe for concurrent use.
type constantGauges struct {
	table *store.Replica[map[string]float64] // By node.

	mu      sync.Mutex
	history map[string]gaugeHistory
}

type gaugeHistory struct {
	value          float64
	unchangedCount int // The heartbeats since value changed.
}

// splitGauges stores a report's constant gauges, and returns those that the heartbeat must include.
func (c *constantGauges) splitGauges(node string, report Report) (included map[string]float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	included, constant, history := map[string]float64{}, map[string]float64{}, map[string]gaugeHistory{}
	for name, value := range report.Gauges {
		h := gaugeHistory{value: value}
		if previous, ok := c.history[name]; ok && previous.value == value && !report.AggregatedGauges[name] {
			h.unchangedCount = previous.unchangedCount + 1
		}
		history[name] = h
		if h.unchangedCount >= storeAfterHeartbeats {
			constant[name] = value
		}
		if h.unchangedCount < omitAfterHeartbeats {
			included[name] = value
		}
	}
	c.history = history
	stored, isStored := c.table.Get(node)
	if !maps.Equal(stored.Item, constant) || isStored && time.Since(stored.LocalTime) > constantGaugesTTL/2 {
		c.table.Set(node, constant, constantGaugesTTL)
	}
	return included
}

// MergeGauges returns all of a node's gauges: those in its report and the constant ones.
func (m *Membership) MergeGauges(report store.Entry[Report]) map[string]float64 {
	constant, _ := m.constants.table.Get(report.Key)
	gauges := make(map[string]float64, len(constant.Item)+len(report.Item.Gauges))
	maps.Copy(gauges, constant.Item)
	maps.Copy(gauges, report.Item.Gauges)
	return gauges
}
