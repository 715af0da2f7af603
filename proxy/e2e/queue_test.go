package e2e

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
	"github.com/tidegate/tidegate/sdk/worker"
)

// A queueFixture is a node with the queue "q" on a dedicated Redis server.
type queueFixture struct {
	*nodetest.Node
	t      *testing.T
	redis  *redistest.Server
	config string
}

// startQueue starts a queueFixture. config holds the keys of [queue.q], followed by any other sections.
func startQueue(t *testing.T, config string) *queueFixture {
	t.Helper()
	redis := redistest.Start(t, "--appendonly", "yes")
	config = fmt.Sprintf("[cluster]\nredis = %q\nname = 'test'\n[queue.q]\n%s", redis.URL(), config)
	return &queueFixture{nodetest.Start(t, config), t, redis, config}
}

const queueRoute = "\n[[route]]\nname = 'calc'\npath = '/calc'\nqueue = 'q'\n"

// startWorker runs a Go SDK worker until the test ends.
func (r *queueFixture) startWorker(selector string, handler http.HandlerFunc) {
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		opts := worker.Options{Redis: r.redis.URL(), Cluster: "test", Queue: "q", Selector: selector, DrainTimeout: 1, Log: slog.New(slog.DiscardHandler)}
		assert.NoError(r.t, worker.Run(ctx, opts, worker.HTTP(handler)))
	})
	r.t.Cleanup(func() {
		stop()
		running.Wait()
	})
}

func (r *queueFixture) post(target, body string, headers ...string) nodetest.Response {
	return r.Do("POST", r.URL+target, body, headers...)
}

// submitAsync submits a job with "Prefer: respond-async" and returns the Location of its result.
func (r *queueFixture) submitAsync(target, body string, headers ...string) string {
	r.t.Helper()
	response := r.post(target, body, append(headers, "Prefer", "respond-async")...)
	require.Equal(r.t, 202, response.Status, response.Body)
	return response.Header.Get("Location")
}

func (r *queueFixture) waitForResult(location string) (response nodetest.Response) {
	r.t.Helper()
	testkit.WaitUntil(r.t, "the job has ended", func() bool {
		response = r.Get(location)
		return response.Header.Get("Tidegate-Job-State") != "pending" && response.Status != 503
	})
	return response
}

func (r *queueFixture) waitForQueueMetric(name string, expected int64) {
	r.t.Helper()
	testkit.WaitUntil(r.t, fmt.Sprintf("%s is %d", name, expected), func() bool { return r.GetItem("queues", "q").Get(name).Int() == expected })
}

func echoJob(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.Header().Set("X-Job", r.Header.Get("Tidegate-Job-Id"))
	w.Header().Set("X-Attempt", strings.Join(r.Header.Values("Tidegate-Attempt"), ","))
	w.Header().Set("X-Caller", r.Header.Get("Authorization"))
	fmt.Fprintf(w, "%s %s %s", r.Method, r.RequestURI, body)
}

func TestQueue_MatchesResponsesToClients(t *testing.T) {
	t.Parallel()
	r := startQueue(t, queueRoute)
	r.startWorker("", echoJob)
	var clients sync.WaitGroup
	for i := range 40 {
		clients.Go(func() {
			body := strings.Repeat(strconv.Itoa(i), i*i*20) // Some are too large to be inlined in a reply message.
			response := r.post("/calc/x?n=1", body, "Tidegate-Attempt", "9")
			assert.Equal(t, "POST /calc/x?n=1 "+body, response.Body)
			assert.Equal(t, "1", response.Header.Get("X-Attempt"))
		})
	}
	clients.Wait()
	r.waitForQueueMetric("completed", 40)
	r.waitForQueueMetric("bytes", 0)
	testkit.WaitUntil(t, "all requests are counted", func() bool { return r.GetItem("routes", "calc").Get("admitted").Int() == 40 })
	require.EqualValues(t, 1, r.GetItem("gauges", "queue.q.workers").Get("value").Int())
	require.Contains(t, r.MustCallAPI("GET", "/metrics", "").Body, `tidegate_queue_completed_total{queue="q"} 40`)
}

func TestQueue_ServesResultFromAnyNode(t *testing.T) {
	t.Parallel()
	r := startQueue(t, queueRoute+"wait = '10ms'\nmethods = ['POST']")
	other := &queueFixture{Node: nodetest.Start(t, r.config), t: t}
	timedOut := r.post("/calc", "a", "Authorization", "Bearer hunter2")
	require.Equal(t, 202, timedOut.Status)
	location := timedOut.Header.Get("Location")
	require.Regexp(t, `^/calc/_jobs/[A-Z2-7]{26}$`, location)
	require.Equal(t, 202, other.Get(location).Status)
	require.Equal(t, 404, other.Get("/calc/_jobs/"+strings.Repeat("A", 26)).Status)
	require.Equal(t, 405, other.post(location, "").Status)

	r.Kill()
	r.startWorker("", func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["X-Bad"] = []string{"a\r\nX-Injected: b"}
		w.Header().Set("Content-Length", "99")
		http.Error(w, "no", http.StatusInternalServerError)
	})
	response := other.waitForResult(location)
	require.Equal(t, 500, response.Status)
	require.Equal(t, "no\n", response.Body)
	require.Empty(t, response.Header.Get("X-Injected"))

	client := r.redis.NewClient()
	require.NoError(t, client.ConfigSet(t.Context(), "rdbcompression", "no").Err())
	for _, key := range client.Keys(t.Context(), "*").Val() {
		require.NotContains(t, client.Dump(t.Context(), key).Val(), "hunter2", key)
	}
}

func TestQueue_ScopesIdempotencyKeyToCaller(t *testing.T) {
	t.Parallel()
	r := startQueue(t, queueRoute+"tenant = 'header:X-Tenant'")
	other := &queueFixture{Node: nodetest.Start(t, r.config), t: t}
	annHeaders := []string{"Idempotency-Key", "k", "Authorization", "ann"}
	first := r.submitAsync("/calc", "a", annHeaders...)
	require.Equal(t, first, other.submitAsync("/calc", "a", annHeaders...))
	require.Equal(t, 422, r.post("/calc", "b", annHeaders...).Status)
	for _, otherCaller := range [][]string{{"Authorization", "bob"}, {"Authorization", "ann", "X-Tenant", "t"}, {"Authorization", "ann", "X-Api-Key", "1"}, {}} {
		require.NotEqual(t, first, r.submitAsync("/calc", "a", append(otherCaller, "Idempotency-Key", "k")...))
	}
	var waiting sync.WaitGroup
	waiting.Go(func() { assert.Equal(t, "POST /calc a", other.post("/calc", "a", annHeaders...).Body) })
	other.waitForQueueMetric("waiting", 1)
	r.startWorker("", echoJob)
	waiting.Wait()
	require.Equal(t, first, "/calc/_jobs/"+r.post("/calc", "a", annHeaders...).Header.Get("X-Job"))
	r.waitForQueueMetric("completed", 5)
}

func TestQueue_IdentifiesCallerBeforeHeaderEdits(t *testing.T) {
	t.Parallel()
	r := startQueue(t, queueRoute+"request_fields.set = { Authorization = 'the service', Host = 'inner' }")
	submit := func(caller string) string {
		return r.submitAsync("/calc", "", "Idempotency-Key", "1", "Authorization", caller)
	}
	require.Equal(t, submit("ann"), submit("ann"))
	require.NotEqual(t, submit("ann"), submit("bob"))
}

func TestQueue_SendsLocationToWaitingClientsAtShutdown(t *testing.T) {
	t.Parallel()
	r := startQueue(t, queueRoute+"[shutdown]\ndrain_delay = '0s'\ndrain_timeout = '1s'")
	waiting := make(chan nodetest.Response, 1)
	go func() { waiting <- r.post("/calc", "a") }()
	r.waitForQueueMetric("backlog", 1)
	r.Signal(syscall.SIGTERM)
	response := <-waiting
	require.Equal(t, 202, response.Status)
	require.Zero(t, r.Wait())
	require.NotContains(t, r.Output(), "stranded")
	r.Start()
	r.startWorker("", echoJob)
	require.Equal(t, "POST /calc a", r.waitForResult(response.Header.Get("Location")).Body)
}

func TestQueue_RoutesSelectorsToEachWorkerType(t *testing.T) {
	t.Parallel()
	newNamedHandler := func(name string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, name, r.Header.Get("Tidegate-Attempt")) }
	}
	r := startQueue(t, fmt.Sprintf(`selectors = ["go", "command", "node"]
upstream = "plain"
upstreams = { node = "special" }
[upstream.plain]
servers = [%q]
[upstream.special]
servers = [%q]
[[route]]
path = "/plain"
queue = "q"
[[route]]
path = "/fixed"
queue = "q"
selector = "go"
`, startHTTPServer(t, newNamedHandler("plain")), startHTTPServer(t, newNamedHandler("node")))+queueRoute+"selector = 'header:X-Kind'")
	r.startWorker("go", newNamedHandler("go"))
	command := testkit.StartProcess(t, nodetest.NewCommand(t, "work", "--redis", r.redis.URL(), "--cluster", "test", "--queue", "q",
		"--selector", "command", "--to", startHTTPServer(t, newNamedHandler("command"))))
	for _, kind := range []string{"go", "command", "node"} {
		require.Equal(t, kind+"1", r.Get("/calc", "X-Kind", kind).Body)
	}
	require.Equal(t, "plain1", r.Get("/plain").Body)
	require.Equal(t, "go1", r.Get("/fixed", "X-Kind", "node").Body)
	require.Contains(t, r.Get("/calc", "X-Kind", "other").Body, "must be one of: go, command, node")

	r.Reload(r.config)
	require.Equal(t, "plain1", r.Get("/plain").Body)
	command.Signal(syscall.SIGTERM)
	require.Zero(t, command.Wait())
	r.waitForQueueMetric("workers", 3)
}

func TestQueue_KeepsJobsWhileServiceIsDown(t *testing.T) {
	t.Parallel()
	r, address := startQueue(t, "max_attempts = 1"+queueRoute), testkit.ReserveAddress(t)
	command := testkit.StartProcess(t, nodetest.NewCommand(t, "work", "--redis", r.redis.URL(), "--cluster", "test", "--queue", "q", "--to", address))
	location := r.submitAsync("/calc", "a")
	command.WaitUntilReady("the worker has attempted delivery", func() bool { return strings.Contains(command.Output(), "the service is unreachable") })
	service := &http.Server{Addr: address, Handler: http.HandlerFunc(echoJob)}
	go func() { assert.ErrorIs(t, service.ListenAndServe(), http.ErrServerClosed) }()
	defer service.Close()
	require.Equal(t, "1", r.waitForResult(location).Header.Get("X-Attempt"))
}

func TestQueue_ListsRetriesAndPurgesDeadLetters(t *testing.T) {
	t.Parallel()
	const dead = "/api/v1/queues/q/dead"
	r := startQueue(t, "max_attempts = 2\nretry_backoff = '1ms'"+queueRoute)
	var isRecovered atomic.Bool
	r.startWorker("", func(w http.ResponseWriter, r *http.Request) {
		if !isRecovered.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		echoJob(w, r)
	})
	location := r.submitAsync("/calc/a?key=hunter2", "hunter2", "Authorization", "hunter2")
	require.Equal(t, 502, r.waitForResult(location).Status)
	require.Equal(t, "dead", r.post("/calc/b", "").Header.Get("Tidegate-Job-State"))

	deadLetters := r.MustCallAPI("GET", dead, "")
	require.NotContains(t, deadLetters.Body, "hunter2")
	require.JSONEq(t, `[["/calc/b",2],["/calc/a",2]]`, deadLetters.JSON("#.[path,attempts]").Raw)
	require.Len(t, r.MustCallAPI("GET", dead+"?offset=1&limit=5", "").JSON("@this").Array(), 1)
	require.Equal(t, 400, r.CallAPI("GET", dead+"?limit=0", "").Status)
	testkit.WaitUntil(t, "the dead letter is recorded as an event", func() bool { return len(r.GetEvents("job.dead")) > 0 })

	isRecovered.Store(true)
	r.MustCallAPI("POST", dead+"/"+deadLetters.JSON("1.id").Str+"/retry", "")
	require.Equal(t, "hunter2", r.waitForResult(location).Header.Get("X-Caller"))
	require.Equal(t, 404, r.CallAPI("DELETE", dead+"/"+deadLetters.JSON("1.id").Str, "").Status)
	require.EqualValues(t, 1, r.MustCallAPI("DELETE", dead, "").JSON("count").Int())
	require.JSONEq(t, "[]", r.MustCallAPI("GET", dead, "").Body)
}

func TestQueue_RejectsSubmissionsOverLimits(t *testing.T) {
	t.Parallel()
	r := startQueue(t, "max_backlog = 3\nmax_body = '1KiB'\nmax_bytes = '2KiB'\nmax_waiting = 1"+queueRoute)
	requireRejected := func(reason, body string, headers ...string) {
		t.Helper()
		require.Equal(t, 503, r.post("/calc", body, headers...).Status)
		require.EqualValues(t, 1, r.GetItem("queues", "q").Get("refused."+reason).Int(), reason)
	}
	require.Equal(t, 413, r.post("/calc", strings.Repeat("x", 1025)).Status)
	var waiting sync.WaitGroup
	waiting.Go(func() { assert.Equal(t, 202, r.post("/calc", "").Status) })
	r.waitForQueueMetric("backlog", 1)
	requireRejected("waiting", "")
	r.submitAsync("/calc", "")
	requireRejected("bytes", strings.Repeat("x", 1024), "Prefer", "respond-async")
	location := r.submitAsync("/calc", "")
	requireRejected("backlog", "", "Prefer", "respond-async")

	r.redis.Signal(syscall.SIGSTOP)
	requireRejected("redis", "", "Prefer", "respond-async")
	require.EqualValues(t, 4, r.GetItem("routes", "calc").Get("shed").Int())
	r.redis.Kill()
	r.redis.Start()
	testkit.WaitUntil(t, "the job is found again", func() bool { return r.Get(location).Status == 202 })

	r.Reload(strings.Replace(r.config, "name = 'test'", "name = 'moved'", 1))
	waiting.Wait()
}

func TestQueue_RejectsNonDurableRedis(t *testing.T) {
	t.Parallel()
	r := startQueue(t, queueRoute)
	for _, change := range [][3]string{{"appendonly", "no", "append-only"}, {"maxmemory-policy", "allkeys-lru", "append-only"}, {"maxmemory", "1gb", "evicts"}} {
		require.NoError(t, r.redis.NewClient().ConfigSet(t.Context(), change[0], change[1]).Err())
		testkit.WaitUntil(t, "the queue detects the change", func() bool { return strings.Contains(r.GetItem("queues", "q").Get("refusing").Str, change[2]) })
		response := r.post("/calc", "")
		require.Equal(t, 503, response.Status)
		require.Contains(t, response.Body, change[2])
	}
	require.NotEmpty(t, r.GetEvents("queue.refusing"))
	r.Reload(strings.Replace(r.config, "[queue.q]", "[queue.q]\ndurability = 'best-effort'", 1))
	r.submitAsync("/calc", "")
}

func TestQueue_FindsResultAfterLostReply(t *testing.T) {
	t.Parallel()
	r := startQueue(t, queueRoute)
	client := r.redis.NewClient()
	r.startWorker("", func(w http.ResponseWriter, request *http.Request) {
		// The job's record names the requesters that get a reply.
		const jobs = "tidegate:v1:{test:queue:q}:jobs"
		assert.NoError(t, client.HSet(t.Context(), jobs, request.Header.Get("Tidegate-Job-Id"), "1  elsewhere").Err())
		echoJob(w, request)
	})
	require.Equal(t, "POST /calc a", r.post("/calc", "a").Body)
}
