package job

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
)

// completeJobs stores jobs, each with a result that counts as about 1,300 bytes.
func (r *fixture) completeJobs(ids ...string) {
	r.submit(newGroup(ids...))
	var outcomes []outcome
	for _, c := range r.callAsWorker("w", ackAndClaimRequest{claimCount: len(ids)}) {
		outcomes = append(outcomes, newCompletion(c, strings.Repeat("x", 1000)))
	}
	r.callAsWorker("w", ackAndClaimRequest{outcomes: outcomes})
}

func (r *fixture) markFetched(ids ...string) {
	require.NoError(r.t, r.MarkFetched(r.t.Context(), &r.settings, ids))
}

func TestMarkFetched_EvictsOnlyWhenSpaceIsNeeded(t *testing.T) {
	r := newFixture(t)
	r.settings.MaxBytes = 4000
	r.completeJobs("a", "b", "unfetched")
	require.Equal(t, []Outcome{BytesFull}, r.submit(newGroup("c")).Outcomes)

	r.markFetched("a", "b", "a", "never stored")
	require.InDelta(t, 1300, r.getStats().Bytes, 100)
	require.Equal(t, []State{Done, Done}, []State{r.getState("a"), r.getState("b")})

	require.Equal(t, []Outcome{Stored}, r.submit(newGroup("c")).Outcomes)
	r.getStats()
	require.Equal(t, []State{Unknown, Done, Done}, []State{r.getState("a"), r.getState("b"), r.getState("unfetched")})
}

func TestMarkFetched_IsUndoneByAResubmission(t *testing.T) {
	r := newFixture(t)
	r.completeJobs("a")
	unfetchedBytes := r.getStats().Bytes
	r.markFetched("a")
	require.Equal(t, []string{"a"}, r.submit(newGroup("a")).FinishedIDs)
	r.settings.MaxBytes = 1
	require.Equal(t, unfetchedBytes, r.getStats().Bytes)
	require.Equal(t, Done, r.getState("a"))
}

func TestMarkFetched_DoesNotAffectALaterJobWithTheSameID(t *testing.T) {
	r := newFixture(t)
	r.settings.ResultTTL = 1000
	r.completeJobs("a")
	r.markFetched("a")
	testkit.WaitUntil(t, "the result has expired", func() bool { return r.getState("a") == Unknown })
	r.settings.ResultTTL = 600000
	r.completeJobs("a")
	r.settings.MaxBytes = 1
	require.InDelta(t, 1300, r.getStats().Bytes, 100)
	require.Equal(t, Done, r.getState("a"))
	require.Zero(t, r.primary.Client().Exists(t.Context(), r.prefix+"fetched").Val())
}
