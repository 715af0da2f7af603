package bench

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

// One job in poisonJobInterval always fails.
const poisonJobInterval = 100

// A crashRun submits numbered jobs while workers, nodes and Redis are killed.
// A job's response body is "JOB_NUMBER:DELIVERY_NUMBER".
type crashRun struct {
	t       testing.TB
	redis   string
	service string
	nodes   [2]*nodetest.Node
	workers [3]*testkit.Process
	client  *http.Client

	lastJobNumber, deliveries atomic.Int64
	accepted                  sync.Map // Job number to Location.
	syncResponseCount         atomic.Int64
}

// crashCounts holds the number of jobs with each outcome.
type crashCounts struct{ accepted, syncResponses, results, dead, deliveries, kills int }

func (r *crashRun) serve(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	serial := r.deliveries.Add(1)
	time.Sleep(5 * time.Millisecond)
	if number, _ := strconv.Atoi(string(body)); number%poisonJobInterval == 0 {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	fmt.Fprintf(w, "%s:%d", body, serial)
}

func (r *crashRun) startWorker(i int) {
	r.workers[i] = testkit.StartProcess(r.t, nodetest.NewCommand(r.t, "work", "--redis", r.redis, "--cluster", "bench", "--queue", "q", "--to", r.service))
}

// submit retries a job until a node accepts it. One job in ten is submitted synchronously.
func (r *crashRun) submit(number int64) (isAccepted bool) {
	for attempt, deadline := number, time.Now().Add(testkit.DefaultTimeout); time.Now().Before(deadline); attempt++ {
		request, _ := http.NewRequest("POST", r.nodes[attempt%2].URL, strings.NewReader(strconv.FormatInt(number, 10)))
		if number%10 != 1 {
			request.Header.Set("Prefer", "respond-async")
		}
		response, err := r.client.Do(request)
		if err == nil {
			var body []byte
			body, err = io.ReadAll(response.Body)
			_ = response.Body.Close()
			if response.StatusCode == http.StatusAccepted {
				r.accepted.Store(number, response.Header.Get("Location"))
				return true
			} else if response.StatusCode == http.StatusOK && err == nil {
				r.syncResponseCount.Add(1)
				return assert.Regexp(r.t, fmt.Sprintf("^%d:", number), string(body))
			}
		}
		time.Sleep(20 * time.Millisecond)
	}
	return assert.Fail(r.t, "no node accepted the job")
}

// runCrashes kills a worker, a node and Redis in each round. The kills are evenly
// spaced over the submissions.
func runCrashes(t testing.TB, redis string, restartRedis func(), jobs, rounds int) (counts crashCounts) {
	r := &crashRun{t: t, redis: redis, client: &http.Client{Timeout: testkit.DefaultTimeout, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}}
	defer r.client.CloseIdleConnections()
	service := httptest.NewServer(http.HandlerFunc(r.serve))
	t.Cleanup(service.Close)
	r.service = service.URL
	for i := range r.nodes {
		r.nodes[i] = nodetest.Start(t, formatQueueConfig(redis, "max_backlog = 100000\nclaim_timeout = '1s'\nretry_backoff = '10ms'"))
	}
	for i := range r.workers {
		r.startWorker(i)
	}
	var clients sync.WaitGroup
	defer clients.Wait()
	for range 32 {
		clients.Go(func() {
			for isAccepted := true; isAccepted; {
				number := r.lastJobNumber.Add(1)
				isAccepted = number <= int64(jobs) && r.submit(number)
			}
		})
	}
	for round := range rounds {
		node, worker := r.nodes[round%len(r.nodes)], round%len(r.workers)
		for _, kill := range []func(){func() { r.workers[worker].Kill(); r.startWorker(worker) }, func() { node.Kill(); node.Start() }, restartRedis} {
			counts.kills++
			testkit.WaitUntil(t, "more jobs are submitted", func() bool { return r.lastJobNumber.Load() >= int64(jobs*counts.kills/(3*rounds+1)) })
			kill()
		}
	}
	clients.Wait()
	r.verify(&counts)
	require.Equal(t, jobs, counts.accepted+counts.syncResponses)
	return counts
}

// verify requires that both nodes return the same result for each accepted job, and that it belongs to that job.
func (r *crashRun) verify(counts *crashCounts) {
	fetch := func(n *nodetest.Node, location string) (response nodetest.Response) {
		testkit.WaitUntil(r.t, "the job has ended", func() bool {
			response = n.Get(location)
			return response.Status != http.StatusAccepted && response.Status != http.StatusServiceUnavailable
		})
		return response
	}
	for number, location := range r.accepted.Range {
		first, second := fetch(r.nodes[0], location.(string)), fetch(r.nodes[1], location.(string))
		counts.accepted++
		require.Equal(r.t, first.Status, second.Status)
		if first.Header.Get("Tidegate-Job-State") == "dead" {
			counts.dead++
			continue
		}
		require.Equal(r.t, http.StatusOK, first.Status, "job %d: %s", number, first.Body)
		require.Regexp(r.t, fmt.Sprintf("^%d:", number), first.Body)
		require.Equal(r.t, first.Body, second.Body)
		counts.results++
	}
	testkit.WaitUntil(r.t, "the backlog is empty", func() bool { return r.nodes[0].GetItem("queues", "q").Get("backlog").Int() == 0 })
	counts.syncResponses, counts.deliveries = int(r.syncResponseCount.Load()), int(r.deliveries.Load())
}

// crashableRedis has a start function for each Redis topology. restart kills the servers and starts them again.
var crashableRedis = map[string]func(testing.TB) (url string, restart func()){
	"redis": func(t testing.TB) (string, func()) {
		s := redistest.Start(t, "--appendonly", "yes", "--appendfsync", "always")
		return s.URL(), func() { s.Kill(); s.Start() }
	},
	"cluster": func(t testing.TB) (string, func()) {
		c := redistest.StartCluster(t, "--appendonly", "yes", "--appendfsync", "always")
		return c.URL(), func() {
			for _, s := range c.Masters {
				s.Kill()
				s.Start()
			}
			c.WaitUntilUp()
		}
	},
}

// BenchmarkQueueCrashes shows that none of 20,000 jobs is lost or misdelivered.
func BenchmarkQueueCrashes(b *testing.B) {
	for name, start := range crashableRedis {
		b.Run(name, func(b *testing.B) {
			url, restart := start(b)
			counts := runCrashes(b, url, restart, 20000, 4)
			for unit, count := range map[string]int{
				"got-202": counts.accepted, "got-200": counts.syncResponses, "results": counts.results,
				"dead": counts.dead, "deliveries": counts.deliveries, "kills": counts.kills,
			} {
				b.ReportMetric(float64(count), unit)
			}
		})
	}
}

func TestQueue_LosesNoJobInCrashes(t *testing.T) {
	t.Parallel()
	for name, start := range crashableRedis {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const jobs = 400
			url, restart := start(t)
			counts := runCrashes(t, url, restart, jobs, 1)
			require.GreaterOrEqual(t, counts.dead, jobs/poisonJobInterval)
			require.Greater(t, counts.results, jobs/2)
		})
	}
}
