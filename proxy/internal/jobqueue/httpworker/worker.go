// Package httpworker delivers a queue's jobs to an HTTP service.
package httpworker

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/BurntSushi/toml"

	"github.com/tidegate/tidegate/internal/job"
	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/upstream"
	"github.com/tidegate/tidegate/proxy/internal/jobqueue"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

// NewHandlerFactory returns a Destination.NewHandler that forwards each job to u with
// the remainder of its queue's job_timeout.
func NewHandlerFactory(u *upstream.Upstream) func(remaining time.Duration) exchange.Handler {
	return func(remaining time.Duration) exchange.Handler {
		return u.Forwarder(config.RouteForwarding{ResponseTimeout: remaining, StallTimeout: remaining})
	}
}

// A Worker delivers jobs without a node. It implements `tidegate work`.
type Worker struct {
	*jobqueue.Delivery
	service *upstream.Upstream
}

// New returns a worker that sends the jobs with the given selector to serverURLs. It
// takes ownership of jobStore.
func New(jobStore *job.Store, selector string, concurrency int, serverURLs []string, log *slog.Logger) (*Worker, error) {
	document, err := toml.Marshal(map[string]any{"servers": serverURLs})
	if err != nil {
		return nil, err
	}
	var settings upstream.Settings
	if err := config.Decode("--to", string(document), &settings.Upstream); err != nil {
		return nil, err
	}
	service := upstream.New("service", logRecorder{log}, net.DefaultResolver)
	service.Configure(settings)
	destination := jobqueue.Destination{NewHandler: NewHandlerFactory(service)}
	return &Worker{jobqueue.NewDelivery(jobStore, selector, concurrency, destination, log), service}, nil
}

// Run delivers jobs until Drain has returned, and then closes the worker.
func (w *Worker) Run() {
	ctx, cancel := context.WithCancel(context.Background())
	var maintenance sync.WaitGroup
	maintenance.Go(func() { w.service.Maintain(ctx) })
	w.Delivery.Run(context.Background())
	cancel()
	maintenance.Wait()
	_ = w.service.Close() // The process is exiting.
	_ = w.Close()
}

// A logRecorder is an event.Recorder that writes to a log instead of a journal.
type logRecorder struct{ log *slog.Logger }

func (r logRecorder) Record(e event.Event) { r.log.Info(e.Message, "kind", e.Kind) }
