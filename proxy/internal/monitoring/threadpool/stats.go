package threadpool

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/tidegate/tidegate/proxy/internal/config"
)

// A State classifies a pool's utilization.
type State string

// The states of a pool.
const (
	OK      State = "OK"
	Warn    State = "WARN" // At most one thread is free, and some are in use.
	Unknown State = "UNKNOWN"
)

// Stats are the statistics of one pool. Those that its source does not report are nil.
type Stats struct {
	Member    string   `json:"member,omitempty"` // The service's own name for the pool.
	State     State    `json:"status"`
	Percent   *float64 `json:"percent,omitempty"`
	Active    *float64 `json:"active,omitempty"`
	Max       *float64 `json:"max,omitempty"`
	Core      *float64 `json:"core,omitempty"`
	Largest   *float64 `json:"largest,omitempty"`
	Queued    *float64 `json:"queued,omitempty"`
	Tasks     *float64 `json:"tasks,omitempty"`
	Completed *float64 `json:"completed,omitempty"`
}

var statNames = []string{
	config.PoolPercent, config.PoolActive, config.PoolMax, config.PoolCore,
	config.PoolLargest, config.PoolQueued, config.PoolTasks, config.PoolCompleted,
}

// getFields returns pointers to the statistics, in the order of statNames.
func (s *Stats) getFields() []**float64 {
	return []**float64{&s.Percent, &s.Active, &s.Max, &s.Core, &s.Largest, &s.Queued, &s.Tasks, &s.Completed}
}

func (s *Stats) getValues() map[string]float64 {
	values := map[string]float64{}
	for i, field := range s.getFields() {
		if *field != nil {
			values[statNames[i]] = **field
		}
	}
	return values
}

// String formats the statistics other than Percent.
func (s *Stats) String() string {
	var parts []string
	for i, field := range s.getFields()[1:] {
		if *field != nil {
			parts = append(parts, fmt.Sprint(statNames[i+1], " ", humanize.FtoaWithDigits(**field, 2)))
		}
	}
	return strings.Join(parts, ", ")
}

// computeStats derives a pool's effective maximum, utilization and state from values, keyed by statistic.
func computeStats(member string, values map[string]float64) Stats {
	s := Stats{Member: member, State: Unknown}
	// Tomcat reports -1 for unknown values, for example with virtual threads.
	hasUnknownValues := values[config.PoolMax] < 0
	for i, field := range s.getFields() {
		if value, ok := values[statNames[i]]; ok && (value >= 0 || !hasUnknownValues) {
			*field = &value
		}
	}
	s.Max = getEffectiveMax(s, values)
	if s.Max == nil || s.Active == nil {
		return s
	}
	demand := getDemand(s)
	// Multiplying first keeps whole percentages exact: 57/100*100 is 56.99….
	s.Percent, s.State = new(demand*100 / *s.Max), OK
	if demand > 0 && demand >= *s.Max-1 {
		s.State = Warn
	}
	return s
}

// getEffectiveMax returns the number of threads that a pool can reach, or nil if
// that is unknown or unbounded. Java's ThreadPoolExecutor grows past its core size
// only when its queue is full, and Integer.MAX_VALUE stands for no bound.
func getEffectiveMax(s Stats, values map[string]float64) *float64 {
	remaining, hasRemaining := values[config.PoolQueueRemaining]
	// The queued tasks have been subtracted, and were counted at another moment.
	isQueueUnbounded := remaining > math.MaxInt32/2
	// A core size of 0 still gets one thread.
	coreThreads := max(values[config.PoolCore], 1)
	switch {
	case s.Max == nil || *s.Max <= 0:
		return nil
	case isQueueUnbounded && s.Core != nil && values[config.PoolActive] <= coreThreads:
		return &coreThreads
	case *s.Max < math.MaxInt32:
		return s.Max
	case values[config.PoolCore] <= 0 || hasRemaining && values[config.PoolActive] > coreThreads:
		return nil
	case hasRemaining && remaining+values[config.PoolQueued] == 0: // Without a queue it grows at once.
		return nil
	}
	return s.Core
}

// getDemand returns the active threads plus those, up to s.Max, that queued tasks
// would occupy. Tasks count only while every core thread is active: a scheduler's
// queue also holds tasks that are not due.
func getDemand(s Stats) float64 {
	if s.Queued == nil || s.Core == nil || *s.Active < max(*s.Core, 1) {
		return *s.Active
	}
	return max(*s.Active, min(*s.Active+*s.Queued, *s.Max))
}

// summarize returns the statistics of the most utilized pool, because a sum would hide an
// exhausted one. Tasks and Completed are sums, so that they do not jump when another pool
// becomes the most utilized. State is Warn if any pool's is.
func summarize(pools map[poolID]map[string]float64) (summary Stats, members []Stats) {
	var tasks, completed float64
	var hasWarning bool
	countByName := map[string]int{}
	for _, id := range slices.SortedFunc(maps.Keys(pools), comparePoolIDs) {
		s := computeStats(id.name, pools[id])
		countByName[id.name]++
		if countByName[id.name] > 1 {
			s.Member = fmt.Sprintf("%s#%d", id.name, countByName[id.name])
		}
		if len(members) == 0 || s.Percent != nil && (summary.Percent == nil || *s.Percent > *summary.Percent) {
			summary = s
		}
		members = append(members, s)
		hasWarning = hasWarning || s.State == Warn
		tasks += pools[id][config.PoolTasks]
		completed += pools[id][config.PoolCompleted]
	}
	if summary.Tasks != nil {
		summary.Tasks = &tasks
	}
	if summary.Completed != nil {
		summary.Completed = &completed
	}
	if hasWarning {
		summary.State = Warn
	}
	return summary, members
}
