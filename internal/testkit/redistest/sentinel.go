package redistest

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Sentinel watches a master, and promotes a replica when the master is killed.
type Sentinel struct {
	*Server
	Master   *Server // As they started; a failover does not update these.
	Replicas []*Server
}

// StartSentinel returns a sentinel that knows a master and one replica. The
// arguments go to those.
func StartSentinel(t testing.TB, args ...string) *Sentinel {
	t.Helper()
	return StartSentinelWithReplicas(t, 1, args...)
}

// StartSentinelWithReplicas is StartSentinel with replicaCount replicas.
func StartSentinelWithReplicas(t testing.TB, replicaCount int, args ...string) *Sentinel {
	t.Helper()
	args = slices.Concat(immediateSync, args)
	s := &Sentinel{Server: New(t), Master: Start(t, args...)}
	for range replicaCount {
		s.Replicas = append(s.Replicas, s.Master.StartReplica(args...))
	}
	host, port, _ := net.SplitHostPort(s.Master.Address)
	file := filepath.Join(t.TempDir(), "sentinel.conf")
	settings := "sentinel monitor main %s %s 1\nsentinel down-after-milliseconds main 1000\nsentinel failover-timeout main 3000\n"
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, settings, host, port), 0o600))
	const addressArgCount = 6 // --bind, --port and --dir, with their values.
	s.args = append([]string{file, "--sentinel"}, s.args[:addressArgCount]...)
	s.Start()
	s.WaitUntilReady("the sentinel knows the replicas", func() bool { return strings.Count(s.Output(), "+slave") >= replicaCount })
	return s
}

// URL returns the URL that follows the master.
func (s *Sentinel) URL() string { return "redis+sentinel://" + s.Address + "?master_name=main" }
