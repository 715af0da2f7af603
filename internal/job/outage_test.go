package job

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
)

func TestTakeover_WaitsForWorkersAfterAnOutage(t *testing.T) {
	r := newFixture(t)
	r.settings.ClaimTimeout, r.settings.MaxAttempts = 2000, 1
	r.submit(newGroup("of the live worker", "of the dead worker"))
	held := r.callAsWorker("live", ackAndClaimRequest{claimCount: 1, maintenance: maintenanceRenew})[0]
	r.callAsWorker("dead", ackAndClaimRequest{claimCount: 1, maintenance: maintenanceRenew})

	time.Sleep(r.settings.ClaimTimeout.Duration() + 100*time.Millisecond) // To the scripts, an outage is a time without calls.
	r.callAsWorker("first back", ackAndClaimRequest{maintenance: maintenanceRenew})
	require.Zero(t, r.getStats().Dead)

	testkit.WaitUntil(t, "the dead worker's job is taken over", func() bool {
		r.callAsWorker("live", ackAndClaimRequest{maintenance: maintenanceRenew, heldEntryIDs: []string{held.entryID}})
		return r.getStats().Dead > 0
	})
	r.callAsWorker("live", ackAndClaimRequest{outcomes: []outcome{newCompletion(held, "result")}})
	require.Equal(t, "result", r.waitForBody("of the live worker"))
	require.Equal(t, Dead, r.getState("of the dead worker"))
}

func TestTakeover_FollowsALoweredClaimTimeout(t *testing.T) {
	r := newFixture(t)
	r.settings.ClaimTimeout = ToMillis(time.Hour)
	r.submit(newGroup("a"))
	r.callAsWorker("dead", ackAndClaimRequest{claimCount: 1, maintenance: maintenanceRenew})
	r.settings.ClaimTimeout = 200
	r.getStats() // Stores the settings.
	r.startWorker(1, respondWithAttempt)
	require.Equal(t, "2", r.waitForBody("a"))
}
