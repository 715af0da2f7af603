package e2e

import (
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/testkit/nodetest"
)

func TestResponseTimeout_KeepsPermitWhileWorkerIsStuck(t *testing.T) {
	t.Parallel()
	var receivedCount atomic.Int64
	unblocked := make(chan struct{})
	unblock := sync.OnceFunc(func() { close(unblocked) })
	defer unblock()
	server := startHTTPServer(t, func(http.ResponseWriter, *http.Request) {
		receivedCount.Add(1)
		<-unblocked
	})
	n := nodetest.Start(t, "[upstream.shop]\nservers = ['"+server+"']\nlimit = 2\nmax_wait = '50ms'\n"+
		"[[route]]\nupstream = 'shop'\nresponse_timeout = '1s'\n")
	var clients sync.WaitGroup
	for range 2 {
		clients.Go(func() { assert.Equal(t, http.StatusGatewayTimeout, n.Do("GET", n.URL, "").Status) })
	}
	clients.Wait()
	assert.Equal(t, http.StatusServiceUnavailable, n.Do("GET", n.URL, "").Status)
	assert.EqualValues(t, 2, receivedCount.Load())
	unblock()
	n.WaitUntilReady("the permits are returned", func() bool { return n.Do("GET", n.URL, "").Status == http.StatusOK })
}
