package health

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestBaseline_ComparesRunWithPeers(t *testing.T) {
	const halfFailed = 0xaaaaaaaaaaaaaaaa
	for name, tc := range map[string]struct {
		own         results
		peers       []results
		runLength   int64
		probability float64
	}{
		"no peers":           {results{errorCount: 100}, nil, 100, 1},
		"no run":             {results{}, []results{{}}, 0, 1},
		"healthy peer":       {results{errorCount: 1}, []results{{}}, 1, 0},
		"new peer":           {results{errorCount: 2}, []results{{history: initialHistory}}, 2, 1.0 / 16},
		"peer fails half":    {results{errorCount: 5}, []results{{history: halfFailed}}, 5, 1.0 / 32},
		"mean of peers":      {results{errorCount: 2}, []results{{history: halfFailed}, {}}, 2, 1.0 / 16},
		"peer starts to err": {results{errorCount: 2}, []results{{history: 7, errorCount: 3}}, 2, 9.0 / 16},
		"hung":               {results{stallCount: 6}, []results{{}}, 6, 0},
		"slow endpoint":      {results{stallCount: 6}, []results{{overdueCount: 6}}, 0, 1},
		"errors, long polls": {results{errorCount: 6}, []results{{overdueCount: 100}}, 6, 0},
	} {
		var peers baseline
		for _, peer := range tc.peers {
			peers.add(peer)
		}
		runLength, probability := peers.compare(tc.own)
		assert.Equal(t, tc.runLength, runLength, name)
		assert.InDelta(t, tc.probability, probability, 1e-12, name)
	}
}

func TestUpdateMedian_IgnoresLongPolls(t *testing.T) {
	random, estimate := rand.New(rand.NewPCG(1, 2)), updateMedian(0, 30*time.Second)
	for range 500 {
		sample := 5*time.Millisecond + time.Duration(random.IntN(10))*time.Millisecond
		if random.IntN(5) == 0 {
			sample = 30 * time.Second
		}
		estimate = updateMedian(estimate, sample)
	}
	assert.InDelta(t, 11, estimate.Milliseconds(), 6)
}
