package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/tidegate/tidegate/internal/job"
	"github.com/tidegate/tidegate/internal/redisconn"
	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/jobqueue/httpworker"
)

type workCommand struct {
	Redis        string        `required:"" env:"TIDEGATE_REDIS" placeholder:"URL" help:"The URL of the cluster's Redis."`
	Cluster      config.Name   `required:"" placeholder:"NAME" help:"The cluster's name."`
	Queue        config.Name   `required:"" placeholder:"NAME" help:"The queue to take jobs from."`
	To           []string      `required:"" placeholder:"URL" help:"A server that processes the jobs. Can be repeated."`
	Concurrency  int           `default:"16" placeholder:"N" help:"The maximum number of concurrent jobs (default: 16)."`
	Selector     config.Name   `placeholder:"NAME" help:"Take the jobs with this selector, instead of those without one."`
	DrainTimeout time.Duration `default:"15s" help:"How long running jobs may take to finish after SIGTERM."`
}

func (c *workCommand) Validate() error {
	if c.Concurrency < 1 || c.Concurrency > job.MaxConcurrency {
		return fmt.Errorf("--concurrency is %d, but must be from 1 to %d", c.Concurrency, job.MaxConcurrency)
	}
	return nil
}

func (c *workCommand) Run(env *environment) error {
	defer env.startAsyncLog()()
	url, err := redisconn.Parse(c.Redis)
	if err != nil {
		return fmt.Errorf("--redis: %w", err)
	}
	redisconn.RedirectLog(env.log)
	log := env.log.With("queue", c.Queue)
	jobStore := job.Open(url, string(c.Cluster), string(c.Queue))
	worker, err := httpworker.New(jobStore, string(c.Selector), c.Concurrency, c.To, log)
	if err != nil {
		return err
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		drainTimeout := c.DrainTimeout
		if <-signals == syscall.SIGINT {
			drainTimeout = interruptDrainTimeout
		}
		log.Info("shutting down")
		ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT)
		defer stop()
		worker.Drain(ctx)
	}()
	log.Info("processing jobs", "redis", url, "selector", cmp.Or(c.Selector, "none"), "concurrency", c.Concurrency)
	worker.Run()
	return nil
}
