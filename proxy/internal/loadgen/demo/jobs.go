package demo

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidegate/tidegate/internal/redisconn"
	"github.com/tidegate/tidegate/sdk/worker"
)

const (
	jobInterval = 100 * time.Millisecond
	jobDuration = 250 * time.Millisecond
	// One job in failingJobPeriod always fails, and becomes a dead letter.
	failingJobPeriod = 60
)

// pingRedis checks that Redis responds. A node would start without it, and the demo
// would then show no queue or cluster.
func pingRedis(ctx context.Context, redisURL string) error {
	url, err := redisconn.Parse(redisURL)
	if err != nil {
		return err
	}
	client := url.NewClient()
	defer client.Close()
	return client.Ping(ctx).Err()
}

// runReportJobs submits jobs to the queue "reports", and processes them, until ctx is done.
func runReportJobs(ctx context.Context, redisURL, proxyURL string, log *slog.Logger) {
	var workers sync.WaitGroup
	defer workers.Wait()
	for range 2 {
		workers.Go(func() {
			opts := worker.Options{Redis: redisURL, Cluster: clusterName, Queue: "reports", Concurrency: 2, Log: log}
			if err := worker.Run(ctx, opts, handleReportJob); err != nil && ctx.Err() == nil {
				log.Error("a worker stopped", "error", err)
			}
		})
	}
	for n := 0; ctx.Err() == nil; n++ {
		name := strconv.Itoa(n)
		if n%failingJobPeriod == 0 {
			name += "-broken"
		}
		if _, err := sendPost(ctx, http.DefaultClient, proxyURL+"/reports/"+name, "", "Prefer", "respond-async"); err != nil {
			log.Debug("a report was not submitted", "error", err)
		}
		time.Sleep(jobInterval)
	}
}

func handleReportJob(_ context.Context, job *worker.Job) (worker.Response, error) {
	time.Sleep(jobDuration)
	if strings.HasSuffix(job.Target, "-broken") {
		return worker.Response{}, errors.New("this report's template is missing")
	}
	return worker.Response{Status: http.StatusOK, Body: []byte("A report.\n")}, nil
}
