// Other systems need goroutines for each connection in package netpoll.

package listener_test

import (
	"net/http"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
)

const clientCount = 500

func TestIdleClients_HoldNoGoroutines(t *testing.T) {
	r := startNode(t, fixedRoute)
	before := runtime.NumGoroutine()
	for range clientCount {
		require.Equal(t, "fixed", r.send(getRequest).readResponse().body)
	}
	assert.Less(t, runtime.NumGoroutine()-before, clientCount/5)
}

func TestWaitingRequests_HoldNoGoroutines(t *testing.T) {
	r := startNode(t, blockedRoutes)
	unblock := r.serveBlocked()
	before := runtime.NumGoroutine()
	var clients []*testConn
	for len(clients) < clientCount {
		clients = append(clients, r.sendBlocked(clientCount/20, getBlocked+"\n"+getRequest)...)
	}
	assert.Less(t, runtime.NumGoroutine()-before, clientCount/5)

	require.NoError(t, clients[clientCount-1].Close())
	testkit.WaitUntil(t, "the disconnected client's request is shed", func() bool { return r.getBlockedCounts().Shed == 1 })
	unblock()
	for _, client := range clients[:clientCount-1] {
		require.Equal(t, http.StatusOK, client.readResponse().status)
		require.Equal(t, http.StatusOK, client.readResponse().status, "the pipelined request")
	}
}
