package listener

import (
	"log/slog"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/listener/clientconn"
)

// Go's TLS client cannot be made to request key updates, so the test writes to the socket
// as the TLS layer would.
func TestRunHandshake_LeavesWriteDeadlineSet(t *testing.T) {
	t.Parallel()
	l := NewListener("127.0.0.1:0", new(Capacity), nil, nil, slog.New(slog.DiscardHandler))
	l.Use(Setup{Config: &config.Listener{HeaderTimeout: time.Millisecond}})
	require.NoError(t, l.Bind())
	defer l.socket.Close()
	client, err := net.Dial("tcp", l.Address())
	require.NoError(t, err)
	defer client.Close()
	accepted, err := l.socket.Accept()
	require.NoError(t, err)
	defer accepted.Close()
	defer time.AfterFunc(testkit.DefaultTimeout, accepted.Reset).Stop()

	conn := &clientconn.Conn{Listener: l, Socket: accepted}
	require.NoError(t, l.runHandshake(conn, failureTLSHandshake, func(*clientconn.Conn) error { return nil }))
	for block := make([]byte, 1<<20); err == nil; {
		_, err = accepted.Write(block)
	}
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
}
