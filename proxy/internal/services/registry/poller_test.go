package registry

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
)

const healthEvery = 10 * time.Second

func TestPoller_PartitionsInstancesAmongNodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const instances = 30
		var mu sync.Mutex
		byURL, byNode := map[string]int{}, map[string]int{}
		clusterStore, stops := store.NewMemoryStore(), map[string]func(){}
		var last *Registry
		for _, name := range []string{"a", "b", "c"} {
			last, stops[name] = startNode(t, clusterStore, name, func(request *http.Request) bool {
				mu.Lock()
				defer mu.Unlock()
				byURL[request.URL.String()]++
				byNode[name]++
				return true
			})
		}
		assertEachPolledOnce := func(nodes int) {
			mu.Lock()
			clear(byURL)
			clear(byNode)
			mu.Unlock()
			time.Sleep(healthEvery)
			mu.Lock()
			defer mu.Unlock()
			assert.Len(t, byNode, nodes)
			assert.Len(t, byURL, instances)
			for url, polls := range byURL {
				assert.Equal(t, 1, polls, url)
			}
		}
		time.Sleep(time.Second)
		for i := range instances {
			mustRegister(t, last, fmt.Sprint("http://127.0.0.1/health/", i))
		}
		time.Sleep(1050 * time.Millisecond) // Between two ticks.
		assert.Contains(t, last.ListApplications(), Application{Name: "shop", Status: Up, InstanceCount: instances, UpCount: instances})
		assertEachPolledOnce(3)
		stops["a"]()
		time.Sleep(time.Second)
		assertEachPolledOnce(2)
	})
}

func TestPoller_ToleratesOneFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failuresLeft atomic.Int64
		r, _ := startNode(t, store.NewMemoryStore(), "a", func(*http.Request) bool { return failuresLeft.Add(-1) < 0 })
		time.Sleep(time.Second)
		id := mustRegister(t, r, "http://127.0.0.1/health")
		time.Sleep(time.Second)
		for range 2 {
			failuresLeft.Store(1)
			time.Sleep(2 * healthEvery)
		}
		assert.Equal(t, []string{"Instance 127.0.0.1 of shop is UP."}, getEventMessages(r, "instance.status"))

		failuresLeft.Store(1000)
		time.Sleep(2 * healthEvery)
		assert.Equal(t, Offline, getStatus(r, id))
		time.Sleep(10 * time.Minute)
		assert.Empty(t, getStatus(r, id))
	})
}

func TestPoller_IgnoresResultAfterDeregistration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		responses := make(chan bool)
		r, _ := startNode(t, store.NewMemoryStore(), "a", func(*http.Request) bool { return <-responses })
		defer close(responses)
		id := mustRegister(t, r, "http://127.0.0.1/health")
		time.Sleep(time.Second)
		assert.True(t, r.Deregister(id))
		responses <- true
		time.Sleep(time.Second)
		assert.Empty(t, getStatus(r, id))

		mustRegister(t, r, "http://127.0.0.1/health")
		time.Sleep(time.Second)
		assert.Equal(t, Unknown, getStatus(r, id), "the earlier poll does not apply to a new registration")
	})
}
