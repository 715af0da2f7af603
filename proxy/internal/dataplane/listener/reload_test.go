package listener_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
)

func (r *testNode) readLog(file string) string {
	lines, err := os.ReadFile(filepath.Join(r.directory, file))
	require.NoError(r.t, err)
	return string(lines)
}

// startRemovedListenerRequest leaves a request in flight on a listener that a reload has removed.
func startRemovedListenerRequest(t *testing.T) (r *testNode, client, origin *testConn) {
	const text = "[log]\naccess = 'access.log'\n[shutdown]\ndrain_timeout = '1h'\n" + oneRoute
	r = startNode(t, text)
	client, origin = r.send(getRequest), r.accept()
	origin.readHeader()
	r.address = testkit.ReserveAddress(t)
	r.reload(text)
	return r, client, origin
}

func TestShutdown_FinishesAndLogsRequestsOfRemovedListener(t *testing.T) {
	t.Parallel()
	r, client, origin := startRemovedListenerRequest(t)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		r.Shutdown(t.Context(), false)
	}()
	testkit.WaitUntil(t, "the new listener closes", func() bool { return !testkit.IsListening(r.address) })
	origin.send(okResponse)
	assert.Equal(t, "ok", client.readResponse().body)
	<-stopped
	assert.Contains(t, r.readLog("access.log"), `"status":200`)
}

func TestShutdown_CancelledContextResetsRemovedListener(t *testing.T) {
	t.Parallel()
	r, client, _ := startRemovedListenerRequest(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	go r.Shutdown(ctx, false)
	_, err := client.readAll()
	assert.ErrorContains(t, err, "connection reset")
}

func TestReload_InFlightRequestUsesNewAccessLog(t *testing.T) {
	t.Parallel()
	r := startNode(t, "[log]\naccess = 'old.log'\n"+oneRoute)
	client, origin := r.send(getRequest), r.accept()
	origin.readHeader()
	r.reload("[log]\naccess = 'new.log'\n" + oneRoute)
	origin.send(okResponse)
	client.readResponse()
	r.Shutdown(t.Context(), false)
	assert.Empty(t, r.readLog("old.log"))
	assert.Contains(t, r.readLog("new.log"), `"status":200`)
}
