// Package worker processes the jobs of a Tidegate queue in a Go process.
//
// Delivery is at least once: after a crash a job comes again, with the same ID
// and a higher Attempt.
package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/tidegate/tidegate/internal/job"
	"github.com/tidegate/tidegate/internal/redisconn"
)

// Options select the jobs to process. Limits, retries and timeouts belong to the queue,
// and come from the nodes' configuration.
type Options struct {
	// Redis is the URL of the cluster's Redis, as in its [cluster] section.
	Redis string
	// Cluster is the name in that section.
	Cluster string
	// Queue is NAME in [queue.NAME].
	Queue string
	// Selector restricts the worker to jobs with that selector. Empty selects the jobs without one.
	Selector string
	// Concurrency is the maximum number of running jobs. Zero means 16.
	Concurrency int
	// DrainTimeout is how long running jobs may continue once Run's context has
	// ended. Zero means 15 seconds.
	DrainTimeout time.Duration
	// Log receives Redis errors and handler panics. Nil means slog.Default.
	Log *slog.Logger
}

// A Job is a stored request.
type Job struct {
	ID      string
	Attempt int // Counts from one.

	Method string
	Target string // Path and query.
	Host   string
	Header http.Header
	Body   []byte
}

// A Response is a job's result. It is final and reaches the requester, unless
// its status is 429, 502, 503 or 504, in which case the job is retried.
type Response struct {
	Status int // Zero means 200.
	Header http.Header
	Body   []byte
}

// A Handler processes one job, and is called concurrently. After an error or a panic
// the job is retried; operators see the text of the last error. The context ends at
// the queue's job_timeout, or after the drain timeout.
type Handler func(context.Context, *Job) (Response, error)

// Run processes jobs until ctx ends, through any outage of Redis, and then waits for the
// running jobs. It returns an error only if opts or handler is invalid.
func Run(ctx context.Context, opts Options, handler Handler) error {
	url, err := redisconn.Parse(opts.Redis)
	switch {
	case err != nil:
		return fmt.Errorf("worker: Redis: %w", err)
	case opts.Cluster == "" || opts.Queue == "" || handler == nil:
		return errors.New("worker: Cluster, Queue and a handler are required")
	case opts.Concurrency < 0 || opts.Concurrency > job.MaxConcurrency:
		return fmt.Errorf("worker: Concurrency is %d; expected 1 to %d", opts.Concurrency, job.MaxConcurrency)
	}
	w := job.Worker{
		Store: job.Open(url, opts.Cluster, opts.Queue), Lane: opts.Selector, Concurrency: cmp.Or(opts.Concurrency, 16),
		Handler: handler.handleJob, Log: cmp.Or(opts.Log, slog.Default()).With("queue", opts.Queue),
	}
	defer w.Store.Close()
	aborted, abort := context.WithCancel(context.Background())
	defer abort()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(cmp.Or(opts.DrainTimeout, 15*time.Second), abort) })()
	w.Run(ctx, aborted)
	return nil
}

func (h Handler) handleJob(ctx context.Context, j *job.Job) (*job.Response, error) {
	result, err := h(ctx, &Job{
		ID: j.ID, Attempt: j.Attempt,
		Method: string(j.Method), Target: string(j.Target), Host: string(j.Host), Header: job.ConvertHeaders(j.Headers), Body: j.Body,
	})
	if err != nil {
		return nil, err
	}
	response := &job.Response{Status: cmp.Or(result.Status, http.StatusOK), Body: result.Body}
	for name, values := range result.Header {
		for _, value := range values {
			response.Headers = append(response.Headers, job.Header{Name: []byte(name), Value: []byte(value)})
		}
	}
	return response, nil
}
