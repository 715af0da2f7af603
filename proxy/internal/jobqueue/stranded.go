package jobqueue

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidegate/tidegate/internal/job"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

// findStranded returns the backlog of each lane that has no worker and is no longer configured,
// and records an event for those that are not in previous. No other route takes such jobs
// over automatically, because they could reach the wrong service.
func (q *Queue) findStranded(lanes []job.Lane, previous map[string]int64) map[string]int64 {
	stranded := map[string]int64{}
	for _, lane := range lanes {
		if lane.Workers > 0 || slices.Contains(q.limits.Load().lanes, lane.Name) {
			continue
		}
		stranded[lane.Name] = lane.Backlog
		if previous[lane.Name] == 0 {
			q.reportStranded(lane.Backlog, describeStrandedLane(lane.Name))
		}
	}
	return stranded
}

func describeStrandedLane(lane string) string {
	if route, isDeferred := strings.CutPrefix(lane, job.GetDeferredLane("")); isDeferred {
		return fmt.Sprintf("route %q no longer defers to it. If that route was renamed, give it formerly = [%[1]q]; otherwise put it back", route)
	}
	return fmt.Sprintf("selector %q has no worker and is no longer declared. Start one, or put it back", lane)
}

// reportRemoval records an event if a reload removes the queue while it has jobs.
func (q *Queue) reportRemoval() {
	if s := q.monitor.latest.Load(); s != nil && s.Backlog > 0 {
		q.reportStranded(s.Backlog, "the queue, or the cluster that holds it, is no longer in the configuration. Put it back")
	}
}

func (q *Queue) reportStranded(jobCount int64, reason string) {
	q.monitor.events.Record(event.Event{
		Kind: event.QueueStranded, Subject: q.name, Details: map[string]any{"count": jobCount},
		Message: fmt.Sprintf("Queue %s has %d of its jobs stranded: %s until they are done.", q.name, jobCount, reason),
	})
}

func (s *Status) countStrandedJobs() (jobs float64) {
	for _, count := range s.Stranded {
		jobs += float64(count)
	}
	return jobs
}
