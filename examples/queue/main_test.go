package main

import (
	"context"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
	"github.com/tidegate/tidegate/sdk/worker"
)

func TestQueueExample_ShedsBetweenWatermarksAndGathers(t *testing.T) {
	config, err := os.ReadFile("proxy.toml")
	require.NoError(t, err)
	redis, n := redistest.Start(t, "--appendonly", "yes"), nodetest.New(t, string(config))
	n.Env = append(n.Env, "REDIS_URL="+redis.URL())
	n.Start()
	submit := func() int { return n.Get("/primes?to=100", "Prefer", "respond-async").Status }
	for range 50 {
		require.Equal(t, 202, submit())
	}
	require.Equal(t, 503, submit())

	ctx, stop := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	permits := make(chan struct{}, 25)
	workers.Go(func() {
		opts := worker.Options{Redis: redis.URL(), Cluster: "example", Queue: "calc", Concurrency: 1, DrainTimeout: 1}
		assert.NoError(t, worker.Run(ctx, opts, func(context.Context, *worker.Job) (worker.Response, error) {
			<-permits
			return worker.Response{}, nil
		}))
	})
	drainTo := func(backlog, jobs int64) {
		for range jobs {
			permits <- struct{}{}
		}
		testkit.WaitUntil(t, "the backlog has fallen", func() bool { return n.GetItem("gauges", "queue.calc.backlog").Get("value").Int() == backlog })
	}
	drainTo(26, 24)
	require.Equal(t, 503, submit())
	drainTo(25, 1)
	require.Equal(t, 202, submit())

	workers.Go(func() { assert.NoError(t, runWorker(ctx, redis.URL())) })
	defer close(permits)
	parts, err := os.ReadFile("parts.json")
	require.NoError(t, err)
	results := n.Do("POST", n.URL+"/primes/_jobs/gather", string(parts), "Prefer", "respond-async").JSON("results.#.location").Array()
	require.Len(t, results, 4)
	for i, expected := range []string{"1229\n", "1033\n", "983\n", "958\n"} {
		testkit.WaitUntil(t, "the part is done", func() bool { return n.Get(results[i].Str).Status == 200 })
		require.Equal(t, expected, n.Get(results[i].Str).Body)
	}
}
