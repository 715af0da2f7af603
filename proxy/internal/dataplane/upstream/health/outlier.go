package health

import (
	"math"
	"math/bits"
	"time"
)

// This file has the arithmetic that compares a server with its peers. It uses no
// lock, clock or I/O.
//
// A run of failures is no evidence by itself, since one URL path may be failing on
// every server. The measure is the probability that a server with its peers'
// failure rate has such a run: five failures beside peers that fail half of their
// requests have 0.03, and beside peers that fail one in 64 they have 9e-10.
const (
	// Below suspectProbability a server gets only minWeight of its share. Its peers
	// get the rest, which shows whether the same requests fail there too.
	suspectProbability = 1e-3
	// Below ejectProbability a suspect server is ejected, until the probability is
	// back above suspectProbability or the ejection expires.
	ejectProbability = 1e-9

	historyLength = 64
	// initialHistory gives a new server a failure rate of a quarter, which its first
	// 16 results shift out. A peer without results is thus weak evidence.
	initialHistory = 0xffff << (historyLength - 16)

	// overdueFactor times the median latency is when a request is overdue.
	overdueFactor = 4
)

// results is a snapshot of a server's recent requests.
type results struct {
	history uint64 // One bit for each of the last results, set for a failure; the lowest is the latest.
	// Since the last good response:
	errorCount int64 // Requests that failed, timed out or were abandoned.
	stallCount int64 // Requests that became overdue.

	overdueCount int64 // Requests that are overdue now.
}

func (r results) getRunLength() int64 { return max(r.errorCount, r.stallCount) }

// getFailureRate returns the highest rate among the last 4, 16 and 64 results. The
// short windows follow a URL path that starts to fail, where the long one lags.
func (r results) getFailureRate() (rate float64) {
	for _, length := range [...]int{4, 16, historyLength} {
		failureCount := bits.OnesCount64(r.history << (historyLength - length))
		rate = max(rate, float64(failureCount)/float64(length))
	}
	return rate
}

// A baseline accumulates the results of a server's peers.
type baseline struct {
	peerCount      int
	failureRateSum float64
	overdueSum     int64
}

func (b *baseline) add(peer results) {
	b.peerCount++
	b.failureRateSum += peer.getFailureRate()
	b.overdueSum += peer.overdueCount
}

// compare returns the length of a server's run of failures, and the probability
// of that run on one of the peers. As many stalls as the average peer has overdue
// requests do not count: a slow URL path explains those. Without peers the
// probability is 1.
func (b *baseline) compare(own results) (runLength int64, probability float64) {
	if b.peerCount == 0 {
		return own.getRunLength(), 1
	}
	runLength = max(own.errorCount, own.stallCount-b.overdueSum/int64(b.peerCount))
	return runLength, math.Pow(b.failureRateSum/float64(b.peerCount), float64(min(runLength, historyLength)))
}

// updateMedian moves an estimate of the median latency one step toward a sample.
// Unlike a mean, it is not inflated by a few long polls. Zero means no estimate.
func updateMedian(estimate, sample time.Duration) time.Duration {
	switch {
	case estimate == 0:
		return max(sample, time.Microsecond)
	case sample > estimate:
		return estimate + estimate/8
	}
	return max(estimate-estimate/9, time.Microsecond)
}
