package bench

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/job"
	"github.com/tidegate/tidegate/internal/redisconn"
	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
	"github.com/tidegate/tidegate/sdk/worker"
)

// queuePayload is the body of every job, and of its result.
var queuePayload = strings.Repeat("x", 100)

func formatQueueConfig(redis, keys string) string {
	return fmt.Sprintf(`
[cluster]
redis = %q
name = "bench"
[queue.q]
%s
[[route]]
queue = "q"
[[route]]
path = "/fixed"
respond = 200
`, redis, keys)
}

func startQueueNode(t testing.TB, keys string) (*redistest.Server, *nodetest.Node) {
	redis := redistest.Start(t, "--appendonly", "yes")
	return redis, nodetest.Start(t, formatQueueConfig(redis.URL(), keys))
}

// startGoWorker echoes each job after a delay.
func startGoWorker(t testing.TB, redis *redistest.Server, n *nodetest.Node, concurrency int, delay time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		opts := worker.Options{Redis: redis.URL(), Cluster: "bench", Queue: "q", Concurrency: concurrency}
		assert.NoError(t, worker.Run(ctx, opts, func(_ context.Context, j *worker.Job) (worker.Response, error) {
			time.Sleep(delay)
			return worker.Response{Body: j.Body}, nil
		}))
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	testkit.WaitUntil(t, "the worker is up", func() bool { return n.GetItem("queues", "q").Get("workers").Int() == 1 })
	return stop
}

// timeCalls runs call count times, each after pause, and returns the durations.
func timeCalls(count int, pause time.Duration, call func()) []time.Duration {
	times := make([]time.Duration, count)
	for i := range times {
		time.Sleep(pause)
		start := time.Now()
		call()
		times[i] = time.Since(start)
	}
	return times
}

func toMilliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func measureGatherLatency(t testing.TB, calls int) []time.Duration {
	redis, n := startQueueNode(t, "")
	startGoWorker(t, redis, n, 16, 200*time.Millisecond)
	jobs := "[" + strings.Repeat(`{"body": "a"},`, 15) + `{"body": "a"}]`
	return timeCalls(calls, 10*time.Millisecond, func() {
		require.Len(t, n.Do("POST", n.URL+"/_jobs/gather", jobs).JSON(`results.#(body=="a")#`).Array(), 16)
	})
}

// BenchmarkQueueGather gathers 16 jobs of 200 ms from a worker with concurrency 16.
func BenchmarkQueueGather(b *testing.B) {
	times := measureGatherLatency(b, 20)
	b.ReportMetric(toMilliseconds(getPercentile(times, 50)), "p50-ms")
	b.ReportMetric(toMilliseconds(getPercentile(times, 100)), "max-ms")
}

// BenchmarkQueueRoundTrip compares the latency of a job on an idle queue with that of a static response.
func BenchmarkQueueRoundTrip(b *testing.B) {
	redis, n := startQueueNode(b, "")
	startGoWorker(b, redis, n, 16, 0)
	measureLatency := func(path string) []time.Duration {
		return timeCalls(400, 5*time.Millisecond, func() { require.Equal(b, 200, n.Do("POST", n.URL+path, queuePayload).Status) })
	}
	fixed, queued := measureLatency("/fixed"), measureLatency("/")
	b.ReportMetric(toMilliseconds(getPercentile(queued, 50)-getPercentile(fixed, 50)), "added-p50-ms")
	b.ReportMetric(toMilliseconds(getPercentile(queued, 99)), "p99-ms")
}

// measureEnqueueLatency fills a queue to each of backlogs, and returns for each the
// median latency of an asynchronous submission.
func measureEnqueueLatency(t testing.TB, samples int, backlogs ...int) (latencies []time.Duration) {
	redis, n := startQueueNode(t, "max_backlog = 2000000\nmax_bytes = '4GiB'")
	require.NoError(t, redis.NewClient().ConfigSet(t.Context(), "auto-aof-rewrite-percentage", "0").Err())
	url, err := redisconn.Parse(redis.URL())
	require.NoError(t, err)
	store, jobCount := job.Open(url, "bench", "q"), 0
	defer store.Close()
	request := (&job.Request{Method: []byte("POST"), Target: []byte("/"), Body: []byte(queuePayload)}).Encode()
	for _, backlog := range backlogs {
		for jobCount < backlog {
			jobs := make([]job.Submission, min(backlog-jobCount, job.MaxBatch))
			for i := range jobs {
				jobs[i] = job.Submission{ID: rand.Text(), Request: request}
			}
			_, err := store.Submit(t.Context(), &job.Settings{MaxBacklog: backlog, MaxBytes: 4 << 30}, "", []job.Group{{Jobs: jobs}})
			require.NoError(t, err)
			jobCount += len(jobs)
		}
		latencies = append(latencies, getPercentile(timeCalls(samples, 0, func() {
			require.Equal(t, 202, n.Do("POST", n.URL, queuePayload, "Prefer", "respond-async").Status)
		}), 50))
		jobCount += samples
		require.EqualValues(t, jobCount, n.GetItem("gauges", "queue.q.backlog").Get("value").Int())
	}
	return latencies
}

// BenchmarkQueueEnqueue times 202s at a backlog of a thousand and of a million.
func BenchmarkQueueEnqueue(b *testing.B) {
	latencies := measureEnqueueLatency(b, 2000, 1000, 1000000)
	b.ReportMetric(toMilliseconds(latencies[0]), "at-1e3-ms")
	b.ReportMetric(toMilliseconds(latencies[1]), "at-1e6-ms")
}

// measureJobRate keeps inFlight jobs in flight, each an HTTP request that waits for
// its result, and returns the results per second.
func measureJobRate(t testing.TB, redis *redistest.Server, n *nodetest.Node, inFlight int, duration time.Duration) float64 {
	defer startGoWorker(t, redis, n, inFlight, 0)()
	result := wrkLoad{URL: n.URL, Connections: inFlight, Duration: duration, Script: fmt.Sprintf("wrk.method, wrk.body = 'POST', %q", queuePayload)}.run(t)
	require.Zero(t, result.Refused+result.SocketErrors)
	testkit.WaitUntil(t, "every response came from a completed job", func() bool { return n.GetItem("queues", "q").Get("completed").Int() >= int64(result.Requests) })
	return float64(result.Requests) / duration.Seconds()
}

// buildPeer copies testdata/name to .build, runs the shell commands in steps there, and returns that directory.
func buildPeer(t testing.TB, name string, steps ...string) string {
	directory := filepath.Join(nodetest.FindModuleRoot(t), ".build", "peers", name)
	require.NoError(t, os.MkdirAll(directory, 0o755))
	for _, step := range append([]string{"cp -p " + filepath.Join("..", "..", "..", "bench", "testdata", name, "*") + " ."}, steps...) {
		cmd := exec.Command("sh", "-c", step)
		cmd.Dir = directory
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s: %s", step, out)
	}
	return directory
}

// BenchmarkQueueThroughput counts jobs from submission to result, for Tidegate,
// BullMQ and asynq in turn on one Redis. Only Tidegate's also pass through HTTP.
func BenchmarkQueueThroughput(b *testing.B) {
	const duration = 5 * time.Second
	bullmq := filepath.Join(buildPeer(b, "bullmq", "test -d node_modules || npm ci --no-audit --no-fund --no-update-notifier --ignore-scripts", "node_modules/.bin/tsc"), "driver.ts")
	asynq := filepath.Join(buildPeer(b, "asynq", "go build -buildvcs=false -o driver ."), "driver")
	for _, inFlight := range []int{64, 512} {
		b.Run(strconv.Itoa(inFlight)+"-in-flight", func(b *testing.B) {
			redis, n := startQueueNode(b, "")
			args := []string{redis.Address, strconv.Itoa(inFlight), fmt.Sprint(duration.Seconds()), queuePayload}
			measurePeerRate := func(cmd *exec.Cmd) float64 {
				require.NoError(b, redis.NewClient().FlushAll(b.Context()).Err())
				out, err := cmd.Output()
				require.NoError(b, err)
				results, err := strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
				require.NoError(b, err)
				return results / duration.Seconds()
			}
			tidegateRate := measureJobRate(b, redis, n, inFlight, duration)
			n.Kill()
			asynqRate := measurePeerRate(exec.Command(asynq, args...))
			bullMQRate := measurePeerRate(exec.Command(testkit.RequireProgram(b, "node"), append([]string{bullmq}, args...)...))
			b.ReportMetric(tidegateRate, "tidegate-jobs/s")
			b.ReportMetric(bullMQRate, "bullmq-jobs/s")
			b.ReportMetric(asynqRate, "asynq-jobs/s")
			b.ReportMetric(tidegateRate/max(bullMQRate, asynqRate), "x-faster-peer")
		})
	}
}

func TestQueueBenchmarks_RunAtSmallScale(t *testing.T) {
	t.Parallel()
	require.GreaterOrEqual(t, measureGatherLatency(t, 1)[0], 200*time.Millisecond)
	require.Len(t, measureEnqueueLatency(t, 3, 10, 3000), 2)
	redis, n := startQueueNode(t, "")
	require.Positive(t, measureJobRate(t, redis, n, 8, time.Second))
}
