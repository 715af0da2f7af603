package membership

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
)

const secondsPerMinute, minutesPerHour = 60, 60

// RequestCounts counts requests over three periods.
type RequestCounts struct {
	Total    uint64 `json:"total"`
	Today    uint64 `json:"today"`
	LastHour uint64 `json:"last_hour"` // The current minute and the 59 before it.
}

// A requestCounter counts the requests of one process, and stays in the store after it exits.
type requestCounter struct {
	Node         string           `json:"node"`
	Total        uint64           `json:"total"`
	Day          string           `json:"day"` // The date of the latest request.
	DayCount     uint64           `json:"on_day"`
	MinuteCounts map[int64]uint64 `json:"minutes"` // By Unix minute, for one hour.
}

// updateCounter raises this process's counter to the total in report, and attributes the increase to now.
func (m *Membership) updateCounter(report Report, now time.Time) {
	key, total := fmt.Sprint(m.node, "/", report.StartedAt.UnixMicro()), report.Traffic.Requests
	previous, _ := m.counters.Get(key)
	if total <= previous.Item.Total {
		return
	}
	increase, currentMinute := total-previous.Item.Total, now.Unix()/secondsPerMinute
	next := requestCounter{m.node, total, now.Format(time.DateOnly), increase, map[int64]uint64{currentMinute: increase}}
	if previous.Item.Day == next.Day {
		next.DayCount += previous.Item.DayCount
	}
	for minute, count := range previous.Item.MinuteCounts {
		if minute > currentMinute-minutesPerHour {
			next.MinuteCounts[minute] += count
		}
	}
	m.counters.Set(key, next, store.Forever)
}

// CountRequests returns the cluster's counts and each node's, including exited processes.
func (m *Membership) CountRequests() (total RequestCounts, byNode map[string]RequestCounts) {
	now := time.Now().In(cmp.Or(m.zone.Load(), time.UTC))
	today := now.Format(time.DateOnly)
	byNode = map[string]RequestCounts{}
	for e := range m.counters.All {
		if now.Sub(e.LocalTime) > 2*time.Hour { // Most counters are of processes that exited long ago.
			e.Item.MinuteCounts = nil
		}
		total = total.addCounter(e.Item, today, now)
		byNode[e.Item.Node] = byNode[e.Item.Node].addCounter(e.Item, today, now)
	}
	return total, byNode
}

func (r RequestCounts) addCounter(counter requestCounter, today string, now time.Time) RequestCounts {
	r.Total += counter.Total
	if counter.Day == today {
		r.Today += counter.DayCount
	}
	for minute, count := range counter.MinuteCounts {
		if minute > now.Unix()/secondsPerMinute-minutesPerHour {
			r.LastHour += count
		}
	}
	return r
}
