package e2e

import (
	"net"
	"os"
	"path"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
)

func TestQueue_FetchedResultsFreeTheirSpace(t *testing.T) {
	t.Parallel()
	r := startQueue(t, "max_bytes = '64KiB'"+queueRoute)
	r.startWorker("", echoJob)
	body := strings.Repeat("x", 20<<10)
	var locations []string
	for i := range 3 {
		locations = append(locations, r.submitAsync("/calc", body))
		r.waitForQueueMetric("completed", int64(i+1))
	}
	require.Equal(t, 200, r.Do("HEAD", r.URL+locations[0], "").Status)
	require.Equal(t, 503, r.post("/calc", body).Status, "unfetched results are never evicted")
	testkit.WaitUntil(t, "the refusal is recorded as an event", func() bool { return len(r.GetEvents("queue.refusing")) == 1 })
	require.Contains(t, r.GetEvents("queue.refusing")[0].Get("message").Str, "max_bytes")

	for _, location := range locations {
		require.Equal(t, "POST /calc "+body, r.Get(location).Body)
	}
	r.waitForQueueMetric("bytes", 0)
	require.Equal(t, 200, r.Get(locations[0]).Status, "a fetched result is kept while there is space")
	for i := range 5 {
		require.Equal(t, 200, r.post("/calc", body, "Idempotency-Key", strconv.Itoa(i)).Status)
		r.waitForQueueMetric("completed", int64(4+i))
		r.waitForQueueMetric("bytes", 0)
	}
	require.Equal(t, 404, r.Get(locations[0]).Status)
}

func TestQueue_ServesResultsWhileRedisRefusesWrites(t *testing.T) {
	t.Parallel()
	for cause, refuseWrites := range map[string]func(*testing.T, *redis.Client){
		"READONLY": func(t *testing.T, client *redis.Client) {
			host, port, _ := net.SplitHostPort(testkit.ReserveAddress(t))
			require.NoError(t, client.Do(t.Context(), "REPLICAOF", host, port).Err())
		},
		"MISCONF": func(t *testing.T, client *redis.Client) { // A failed snapshot, as on a full disk.
			require.NoError(t, client.ConfigSet(t.Context(), "save", "3600 1").Err())
			require.NoError(t, os.RemoveAll(client.ConfigGet(t.Context(), "dir").Val()["dir"]))
			require.NoError(t, client.BgSave(t.Context()).Err())
		},
		"NOREPLICAS": func(t *testing.T, client *redis.Client) {
			require.NoError(t, client.ConfigSet(t.Context(), "min-replicas-to-write", "1").Err())
		},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			r := startQueue(t, queueRoute)
			r.startWorker("", echoJob)
			location := r.submitAsync("/calc", "a")
			r.waitForQueueMetric("completed", 1)
			refuseWrites(t, r.redis.NewClient())
			testkit.WaitUntil(t, "the queue refuses jobs", func() bool { return strings.Contains(r.GetItem("queues", "q").Get("refusing").Str, cause) })
			require.Equal(t, 503, r.post("/calc", "b").Status)
			require.Equal(t, "POST /calc a", r.Get(location).Body)

			r.Kill()
			r.Start()
			require.Equal(t, "POST /calc a", r.Get(location).Body)
		})
	}
}

func TestQueue_LogsNoJobID(t *testing.T) {
	t.Parallel()
	r := startQueue(t, queueRoute+"[log]\nlevel = 'debug'\naccess = 'stderr'")
	r.startWorker("", echoJob)
	id := path.Base(r.submitAsync("/calc", "a"))
	r.waitForQueueMetric("completed", 1)
	for _, prefix := range []string{"/calc/_jobs/", "/calc/%5Fjobs/", "/calc/_jobs%2F", "/calc/_jobs%5c", "/calc/_jobs%3Bv/", "/calc//_jobs/./"} {
		require.Equal(t, "POST /calc a", r.Get(prefix+id).Body, prefix)
	}
	require.Equal(t, 404, r.Get("/removed/%255FJOBS/"+id).Status)
	r.WaitUntilReady("the last request is logged", func() bool { return strings.Contains(r.Output(), "/removed/") })
	require.NotContains(t, r.Output()+r.MustCallAPI("GET", "/api/v1/requests", "").Body, id)
}
