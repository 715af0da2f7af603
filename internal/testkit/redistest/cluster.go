package redistest

import (
	"context"
	"net"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
)

const slotCount = 16384

// A Cluster is a Redis Cluster that starts with three masters.
type Cluster struct {
	Masters  []*Server // As they started; a failover does not update these lists.
	Replicas []*Server

	t    testing.TB
	args []string
}

// StartCluster returns a cluster that serves every slot, which takes about two
// seconds. The arguments go to each server.
func StartCluster(t testing.TB, args ...string) *Cluster {
	t.Helper()
	c := startMasters(t, args)
	c.assignSlots([2]int{0, slotCount / 3}, [2]int{slotCount / 3, 2 * slotCount / 3}, [2]int{2 * slotCount / 3, slotCount})
	return c
}

// StartClusterForReshard is StartCluster, but gives the first master the slot of
// key as its lowest, which is the one that Reshard moves to the second.
func StartClusterForReshard(t testing.TB, key string, args ...string) *Cluster {
	t.Helper()
	c := startMasters(t, args)
	slot := int(c.Masters[0].NewClient().ClusterKeySlot(context.Background(), key).Val())
	c.assignSlots([2]int{slot, slot + 2}, [2]int{slot + 2, slotCount}, [2]int{0, slot})
	return c
}

func startMasters(t testing.TB, args []string) *Cluster {
	c := &Cluster{t: t, args: args}
	for range 3 {
		c.Masters = append(c.Masters, c.startServer())
	}
	return c
}

// startServer starts a server and introduces it to the others.
func (c *Cluster) startServer() *Server {
	_, busPort, _ := net.SplitHostPort(testkit.ReserveAddress(c.t))
	s := Start(c.t, slices.Concat([]string{"--cluster-enabled", "yes", "--cluster-port", busPort}, immediateSync, c.args)...)
	host, port, _ := net.SplitHostPort(s.Address)
	for _, other := range c.Servers() {
		require.NoError(c.t, other.NewClient().Do(context.Background(), "CLUSTER", "MEET", host, port, busPort).Err())
	}
	return s
}

// assignSlots gives each master a range of slots, whose end is exclusive.
func (c *Cluster) assignSlots(ranges ...[2]int) {
	for i, s := range c.Masters {
		require.NoError(c.t, s.NewClient().ClusterAddSlotsRange(context.Background(), ranges[i][0], ranges[i][1]-1).Err())
	}
	c.WaitUntilUp()
}

// AddReplica returns a new replica of master, once it has synchronized.
func (c *Cluster) AddReplica(master *Server) *Server {
	s := c.startServer()
	client, masterID := s.NewClient(), master.GetNodeID()
	s.WaitUntilReady("the replica knows its master", func() bool { return client.ClusterReplicate(context.Background(), masterID).Err() == nil })
	s.WaitForSync()
	c.Replicas = append(c.Replicas, s)
	c.WaitUntilUp()
	return s
}

// Reshard moves the lowest slot of source to target with redis-cli.
func (c *Cluster) Reshard(source, target *Server) {
	c.t.Helper()
	cli := testkit.RequireProgram(c.t, "redis-cli")
	testkit.WaitUntil(c.t, "the servers agree on the slots", func() bool { return exec.Command(cli, "--cluster", "check", source.Address).Run() == nil })
	output, err := exec.Command(cli, "--cluster", "reshard", source.Address, "--cluster-yes", "--cluster-slots", "1",
		"--cluster-from", source.GetNodeID(), "--cluster-to", target.GetNodeID()).CombinedOutput()
	require.NoError(c.t, err, "%s", output)
}

// Servers returns the masters and the replicas.
func (c *Cluster) Servers() []*Server { return slices.Concat(c.Masters, c.Replicas) }

// WaitUntilUp waits until every server reports a working cluster, as after a restart.
func (c *Cluster) WaitUntilUp() {
	for _, s := range c.Servers() {
		client := s.NewClient()
		s.WaitUntilReady("the cluster is up", func() bool {
			return strings.Contains(client.ClusterInfo(context.Background()).Val(), "cluster_state:ok")
		})
	}
}

// URL returns the cluster's URL.
func (c *Cluster) URL() string {
	return "redis+cluster://" + c.Masters[0].Address + "?addr=" + c.Masters[1].Address
}

// GetNodeID returns the server's id in its cluster.
func (s *Server) GetNodeID() string {
	id, err := s.NewClient().ClusterMyID(context.Background()).Result()
	require.NoError(s.t, err)
	return id
}
