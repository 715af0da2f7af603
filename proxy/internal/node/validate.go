package node

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/upstream"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
)

// Validate builds a node and discards it. It binds nothing, and dials only to pull plugin
// images, unless opts.IsOffline is set. It caches the images of a valid configuration.
func Validate(opts Options) error {
	_, g, err := buildNode(opts, false)
	if err != nil {
		return err
	}
	defer g.Discard()
	return g.finishValidation(opts.Log)
}

// A ProbeResult is a gauge's reading after one poll.
type ProbeResult struct {
	gauge.Reading
	// NeedsRunningNode is set if the gauge is pushed, is measured from traffic, or is
	// computed from such a gauge.
	NeedsRunningNode bool
}

// Probe is Validate that also polls all gauges and pools once, concurrently. It binds nothing.
func Probe(ctx context.Context, opts Options) ([]ProbeResult, error) {
	_, g, err := buildNode(opts, false)
	if err != nil {
		return nil, err
	}
	defer g.Discard()
	if err := g.finishValidation(opts.Log); err != nil {
		return nil, err
	}
	for name, u := range g.upstreams {
		u.Configure(upstream.Settings{Upstream: *g.cfg.Upstreams[name]})
	}
	var polls sync.WaitGroup
	for _, job := range g.sources.jobs {
		polls.Go(func() { job.Probe(ctx) })
	}
	polls.Wait()
	stopDerivations := g.sources.derivations.Start() // Computes each derived gauge once.
	stopDerivations()
	var results []ProbeResult
	for _, probed := range omitRouteGauges(listGauges(g.Generation)) {
		results = append(results, ProbeResult{probed.Read(), !g.cfg.CanProbe(probed.Name())})
	}
	return results, nil
}

// finishValidation runs the checks that building omits, and caches the plugin images if they pass.
func (g *generation) finishValidation(log *slog.Logger) error {
	if err := g.checkTLSValidity(); err != nil {
		return err
	}
	g.images.Commit(log)
	return nil
}

// checkTLSValidity returns an error for each file outside its validity period. Start
// and Reload do not call it: one expired certificate must not keep a node from serving.
func (g *generation) checkTLSValidity() error {
	var errs []error
	for _, file := range g.tlsFiles {
		if err := file.Content().CheckValidity(file.Path, time.Now()); err != nil {
			errs = append(errs, g.cfg.ErrorAt(file.Key, err))
		}
	}
	return errors.Join(errs...)
}
