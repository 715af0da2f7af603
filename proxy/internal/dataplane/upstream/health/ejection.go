package health

import (
	"sync/atomic"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

const (
	// maxEjectionFactor times eject_for is the maximum duration of an ejection.
	maxEjectionFactor = 6
	// maxComparedPeers keeps the cost of an evaluation constant for any number of servers.
	maxComparedPeers = 16
	// confirmationDelay is how long a server must have been suspect before requests
	// sent earlier can eject it. A burst of failures reaches the peers within that
	// time, and a garbage collection pause ends.
	confirmationDelay = time.Second
)

// passiveHealth is derived from the results of a server's requests. Requests update the
// atomics without a lock; concurrent updates of history and medianLatency may
// overwrite each other, which only loses a sample.
type passiveHealth struct {
	history                              atomic.Uint64 // See results for these four.
	errorCount, stallCount, overdueCount atomic.Int64
	medianLatency                        atomic.Int64 // A Duration, to the first body byte.
	suspectSince                         atomic.Int64 // An Instant; zero unless it is performing worse than its peers.
	ejectedUntil                         atomic.Int64 // An Instant.
	isOutlier                            atomic.Bool  // It is out of rotation for performing worse than its peers.

	// The group's mu guards the rest. The counts outlast an ejection, so one more
	// failure starts a longer one, until a request succeeds.
	ejectionCount int
	isRefusing    bool // The last ejection was for refused connections.
}

func (h *passiveHealth) getResults() results {
	return results{h.history.Load(), h.errorCount.Load(), h.stallCount.Load(), h.overdueCount.Load()}
}

func (h *passiveHealth) isEjected(now monotime.Instant) bool {
	return int64(now) < h.ejectedUntil.Load()
}

// recordSuccess writes only what has changed, so that cores can share the cache line.
func (h *passiveHealth) recordSuccess() {
	if history := h.history.Load(); history != 0 {
		h.history.Store(history << 1)
	}
	h.resetRun()
}

func (h *passiveHealth) resetRun() {
	for _, value := range [...]*atomic.Int64{&h.errorCount, &h.stallCount, &h.suspectSince} {
		if value.Load() != 0 {
			value.Store(0)
		}
	}
}

// extendRun adds a failure to the history and to count, which it returns.
func (h *passiveHealth) extendRun(count *atomic.Int64) int64 {
	h.history.Store(h.history.Load()<<1 | 1)
	return count.Add(1)
}

// recordRefusal records a refused connection or a failed handshake. No URL path
// causes those, so they eject s without a comparison with its peers.
func (g *Group) recordRefusal(s *Server, cause *string, now monotime.Instant) {
	runLength := s.extendRun(&s.errorCount)
	if g.isEjectionDue(runLength) {
		g.ejectServer(s, cause, true, now)
	}
}

// evaluateServer compares s with its peers, and makes it suspect, ejects it or clears
// it. An ejection needs confirmation: a failed request that was sent (at sentAt)
// after s became suspect, or the passing of confirmationDelay.
func (g *Group) evaluateServer(s *Server, cause *string, sentAt, now monotime.Instant) {
	runLength, probability := g.compareWithPeers(s)
	switch suspectSince := monotime.Instant(s.suspectSince.Load()); {
	case probability >= suspectProbability:
		s.suspectSince.Store(0)
	case suspectSince == 0:
		s.suspectSince.Store(int64(now))
	case sentAt < suspectSince && now.Sub(suspectSince) < confirmationDelay: // Not confirmed yet.
	case probability < ejectProbability && g.isEjectionDue(runLength):
		g.ejectServer(s, cause, false, now)
	}
}

// compareWithPeers compares s with the servers in rotation whose last result was
// good, so that several broken servers do not mask each other. If there are
// none, it uses those that are not suspect.
func (g *Group) compareWithPeers(s *Server) (runLength int64, probability float64) {
	var succeeding, failing baseline
	for _, peer := range *g.rotation.Load() {
		switch results := peer.getResults(); {
		case peer == s || peer.suspectSince.Load() != 0:
		case results.getRunLength() == 0:
			succeeding.add(results)
		default:
			failing.add(results)
		}
		if succeeding.peerCount+failing.peerCount == maxComparedPeers {
			break
		}
	}
	if succeeding.peerCount == 0 {
		return failing.compare(s.getResults())
	}
	return succeeding.compare(s.getResults())
}

func (g *Group) isEjectionDue(runLength int64) bool {
	ejectAfter := int64(g.getConfig().EjectAfter)
	return ejectAfter > 0 && runLength >= ejectAfter
}

// ejectServer takes s out of rotation for eject_for times its number of consecutive ejections.
func (g *Group) ejectServer(s *Server, cause *string, isRefusing bool, now monotime.Instant) {
	if s.isEjected(now) {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if s.isEjected(now) {
		return
	}
	s.lastError.Store(cause)
	s.ejectionCount = min(s.ejectionCount+1, maxEjectionFactor)
	s.isRefusing = isRefusing
	if len(g.servers) == 1 { // It stays in rotation, so a longer ejection would only delay server.up.
		s.ejectionCount = 1
	}
	s.ejectedUntil.Store(int64(now.Add(time.Duration(s.ejectionCount) * g.getConfig().EjectDuration)))
	g.updateRotation(now)
}

// readmitServer ends the ejection of a server that has resumed responding.
func (g *Group) readmitServer(s *Server, now monotime.Instant) {
	g.mu.Lock()
	defer g.mu.Unlock()
	s.ejectedUntil.Store(0)
	g.updateRotation(now)
}

// ReviewEjections ends the ejections that have expired, and those of servers that are no longer
// worse than their peers. The latter skip slow start, since the peers need the capacity.
func (g *Group) ReviewEjections(now monotime.Instant) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, s := range g.servers {
		if s.ejectionCount == 0 || s.isRefusing || s.getResults().getRunLength() == 0 {
			continue
		}
		if _, probability := g.compareWithPeers(s); probability >= suspectProbability {
			s.ejectedUntil.Store(0)
			s.ejectionCount = 0
			s.isExcluded = s.isExcluded && s.isFailingChecks
		}
	}
	g.updateRotation(now)
}

// getOverdueThreshold returns the silence after which a request to s is overdue,
// or zero if no server has responded yet.
func (g *Group) getOverdueThreshold(s *Server) time.Duration {
	latency := s.medianLatency.Load()
	for _, peer := range *g.rotation.Load() {
		if latency != 0 {
			break
		}
		latency = peer.medianLatency.Load()
	}
	return overdueFactor * time.Duration(latency)
}
