package job

import (
	"net"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/redisconn"
	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

func (r *fixture) trySubmit(id string) error {
	_, err := r.Submit(r.t.Context(), &r.settings, "node", []Group{newGroup(id)})
	return err
}

func (r *fixture) submitUntilStored(id string) {
	testkit.WaitUntil(r.t, "job "+id+" is stored", func() bool { return r.trySubmit(id) == nil })
}

func TestStore_RunsNoScriptWhileItsSlotMigrates(t *testing.T) {
	t.Parallel()
	prefix, ctx := redisconn.Keys("test").Key("queue:q", ""), t.Context()
	cluster := redistest.StartClusterForReshard(t, prefix)
	r := newFixtureAt(t, cluster.URL())
	r.submit(newGroup("before"))

	source, target := cluster.Masters[0], cluster.Masters[1]
	slot := source.NewClient().ClusterKeySlot(ctx, prefix).Val()
	setSlot := func(server *redistest.Server, state string, peer *redistest.Server) {
		require.NoError(t, server.NewClient().Do(ctx, "CLUSTER", "SETSLOT", slot, state, peer.GetNodeID()).Err())
	}
	setSlot(target, "IMPORTING", source)
	setSlot(source, "MIGRATING", target)
	host, port, _ := net.SplitHostPort(target.Address)
	for i, key := range source.NewClient().ClusterGetKeysInSlot(ctx, int(slot), 100).Val() {
		_, _, lookupErr := r.Lookup(ctx, "before", reserveAlways)
		_, workErr := r.ackAndClaim(ctx, ackAndClaimRequest{worker: "w", settings: provisionalSettings, claimCount: 1, maintenance: maintenanceRenew})
		for _, err := range []error{r.trySubmit("during"), lookupErr, workErr} {
			require.True(t, redisconn.IsTopologyChange(err), "after %d keys: %v", i, err)
		}
		require.NoError(t, source.NewClient().Migrate(ctx, host, port, key, 0, testkit.DefaultTimeout).Err())
	}
	setSlot(target, "NODE", target)
	setSlot(source, "NODE", target)

	r.submitUntilStored("during")
	r.startWorker(1, respondWithAttempt)
	require.Equal(t, "1", r.waitForBody("before"))
	require.Equal(t, "1", r.waitForBody("during"))
}

// In a planned Sentinel failover the former primary goes on taking writes.
func TestStore_ConfirmsNothingAfterItsReplicaIsPromoted(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB, ...string) *redistest.Server{"redis": redistest.Start, "valkey": redistest.StartValkey} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			primary, ctx := start(t), t.Context()
			replica := primary.StartReplica()
			r := newFixtureAt(t, primary.URL())
			testkit.WaitUntil(t, "the replica is counted", r.primary.HasReplicas)
			r.submitUntilStored("replicated")
			require.NoError(t, replica.NewClient().Do(ctx, "REPLICAOF", "NO", "ONE").Err())
			require.Equal(t, Pending, newFixtureAt(t, replica.URL()).getState("replicated"))

			require.ErrorIs(t, r.trySubmit("late"), redisconn.ErrNotReplicated)
			require.ErrorIs(t, r.trySubmit("late"), redisconn.ErrNotReplicated, "a repeated call, which has nothing to write")
			_, err := r.ackAndClaim(ctx, ackAndClaimRequest{worker: "w", settings: provisionalSettings, claimCount: 1})
			require.ErrorIs(t, err, redisconn.ErrNotReplicated)
			_, _, err = r.Lookup(ctx, "stored on the new primary", reserveAlways)
			require.ErrorIs(t, err, redisconn.ErrNotReplicated)

			r.submitUntilStored("late") // No failover is announced, so the replica counts as dead.
		})
	}
}

func TestStore_WorksWhereWaitIsDenied(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, strings.Fields("--user limited on >secret ~* +@all -wait -client")...)
	renamed := redistest.Start(t, "--rename-command", "WAIT", "")
	for _, url := range []string{"redis://limited:secret@" + server.Address, renamed.URL()} {
		require.NoError(t, newFixtureAt(t, url).trySubmit("a"))
	}
}

func TestStore_ReportsWhyItCannotProbeReplicas(t *testing.T) {
	t.Parallel()
	err := newFixtureAt(t, redistest.Start(t, "--requirepass", "secret").URL()).trySubmit("a")
	require.True(t, redis.IsAuthError(err), err)
}
