package netpoll

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWatch_ReportsHangUpAndLeavesUnreadBytes(t *testing.T) {
	c, peer := newConnPair(t)
	writeString(t, peer, "body")
	disconnected := make(chan struct{})
	c.WatchDisconnect(func() { close(disconnected) })
	require.NoError(t, peer.Close())
	if doesShortReadDrain { // Without epoll, the socket shows the close only after the last byte.
		<-disconnected
	}
	unread, err := io.ReadAll(c)
	require.NoError(t, err)
	assert.Equal(t, "body", string(unread))

	alreadyDisconnected := make(chan struct{})
	c.WatchDisconnect(func() { close(alreadyDisconnected) })
	<-alreadyDisconnected
}

func TestWatch_ReportsLocalClose(t *testing.T) {
	c, _ := newConnPair(t)
	disconnected := make(chan struct{})
	c.WatchDisconnect(func() { close(disconnected) })
	c.Reset()
	<-disconnected
}

func TestWatch_AllocatesNothing(t *testing.T) {
	c, _ := newConnPair(t)
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		c.WatchDisconnect(func() {})
		c.UnwatchDisconnect()
	}))
}
