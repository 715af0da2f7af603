package redistest

import (
	"context"
	"net"
	"strings"

	"github.com/stretchr/testify/require"
)

// immediateSync makes a master serve a new replica at once, not after five seconds.
var immediateSync = []string{"--repl-diskless-sync-delay", "0"}

// StartReplica returns a replica of s that has synchronized.
func (s *Server) StartReplica(args ...string) *Server {
	s.t.Helper()
	require.NoError(s.t, s.NewClient().ConfigSet(context.Background(), "repl-diskless-sync-delay", "0").Err())
	host, port, _ := net.SplitHostPort(s.Address)
	replica := New(s.t, append([]string{"--replicaof", host, port}, args...)...)
	replica.Program = s.Program
	replica.Start()
	replica.WaitForSync()
	return replica
}

// WaitForSync waits until s is a replica that follows its master.
func (s *Server) WaitForSync() {
	s.t.Helper()
	s.waitForReplicationInfo("master_link_status:up")
}

// WaitForPromotion waits until s is a master.
func (s *Server) WaitForPromotion() {
	s.t.Helper()
	s.waitForReplicationInfo("role:master")
}

func (s *Server) waitForReplicationInfo(line string) {
	s.t.Helper()
	client := s.NewClient()
	s.WaitUntilReady("INFO has "+line, func() bool { return strings.Contains(client.Info(context.Background(), "replication").Val(), line) })
}
