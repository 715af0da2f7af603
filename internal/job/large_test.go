package job

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const largeBody = 3 << 19 // Three of these fill a call.

// submitLarge stores jobs with the ids 0, 1 and so on.
func (r *fixture) submitLarge(jobs int) (ids []string) {
	for i := range jobs {
		ids = append(ids, strconv.Itoa(i))
		request := Request{Method: []byte("POST"), Target: []byte("/" + ids[i]), Body: make([]byte, largeBody)}
		r.submit(Group{Jobs: []Submission{{ID: ids[i], Request: request.Encode()}}})
	}
	return ids
}

func TestStore_SplitsLargeJobsAndDeadLettersAcrossCalls(t *testing.T) {
	r := newFixture(t)
	r.submitLarge(5)
	for _, fit := range []int{3, 2} {
		claims := r.callAsWorker("w", ackAndClaimRequest{claimCount: 100})
		require.Len(t, claims, fit)
		for _, c := range claims {
			require.Equal(t, 1, c.attempt)
			r.callAsWorker("w", ackAndClaimRequest{outcomes: []outcome{c.newFailure(outcomeDeadLetter, 0, errors.New("no"))}})
		}
	}
	all := r.listDeadLetters()
	require.Len(t, all, 5)
	some, err := r.ListDeadLetters(t.Context(), 1, 4)
	require.NoError(t, err)
	require.Equal(t, all[1:], some)
}

func TestLookup_ReservesMemoryForLargeResults(t *testing.T) {
	r := newFixture(t)
	r.settings.MaxResult = largeBody
	ids := r.submitLarge(3)
	r.startWorker(10, echoBody)
	for _, id := range ids {
		require.True(t, r.waitForBody(id) == strings.Repeat("\x00", largeBody))
	}
	_, _, err := r.Lookup(t.Context(), "0", func(bytes int) bool { return bytes < largeBody })
	require.ErrorIs(t, err, ErrOutOfMemory)
	require.Equal(t, []string{"0"}, r.submit(newGroup("0", "new")).FinishedIDs)

	r.waitForState("new", Done)
	require.NoError(t, r.DeleteResults(t.Context(), append(ids, "new", "never")))
	require.Zero(t, r.getStats().Bytes)
}
