// Package redistest runs real Redis servers for tests.
package redistest

import (
	"net"
	"os/exec"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tidegate/tidegate/internal/testkit"
)

// A Server is a redis-server on loopback with a directory of its own.
type Server struct {
	*testkit.Process // Of the latest start.

	Address string
	Program string

	t    testing.TB
	args []string
}

// New prepares a server without starting it. The arguments follow the
// defaults, which keep nothing on disk.
func New(t testing.TB, args ...string) *Server {
	t.Helper()
	s := &Server{t: t, Address: testkit.ReserveAddress(t), Program: "redis-server"}
	host, port, _ := net.SplitHostPort(s.Address)
	s.args = append([]string{"--bind", host, "--port", port, "--dir", t.TempDir(), "--save", ""}, args...)
	return s
}

// Start returns a running server.
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	s := New(t, args...)
	s.Start()
	return s
}

// StartValkey returns a running valkey-server.
func StartValkey(t testing.TB, args ...string) *Server {
	t.Helper()
	s := New(t, args...)
	s.Program = "valkey-server"
	s.Start()
	return s
}

// Start starts the server, or starts it again after Kill.
func (s *Server) Start() {
	s.t.Helper()
	s.Process = testkit.StartProcess(s.t, exec.Command(testkit.RequireProgram(s.t, s.Program), s.args...))
	s.WaitUntilReady("Redis listens", func() bool { return testkit.IsListening(s.Address) })
}

// URL returns the server's URL.
func (s *Server) URL() string { return "redis://" + s.Address }

// NewClient returns a client that is closed when the test ends.
func (s *Server) NewClient() *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: s.Address})
	s.t.Cleanup(func() { _ = client.Close() })
	return client
}
