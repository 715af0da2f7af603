package redisconn

import (
	"context"
	"math"
	"regexp"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// ReplicaLossTimeout is how long RunReplicated goes on requiring a replica that
	// no longer acknowledges writes. To a primary, a promoted replica looks like a
	// dead one, and Sentinel takes a second or two to announce a promotion.
	ReplicaLossTimeout = 5 * time.Second

	probeInterval      = time.Second
	probeRetryInterval = 250 * time.Millisecond // After an error, or while a replica is missing.
	probeTimeout       = 2 * time.Second
	// discoveryTimeout is how soon a new replica must acknowledge to be counted.
	discoveryTimeout = 100 * time.Millisecond
)

// A topology is an immutable record of a primary and its replicas.
type topology struct {
	client       redis.UniversalClient
	isProbed     bool      // False until a probe has succeeded.
	address      string    // Identifies the primary.
	replicaCount int       // How many replicas must acknowledge a write.
	missingSince time.Time // Since when fewer have; zero while all do.
}

// A probeResult is what one probe found.
type probeResult struct {
	address  string
	ackCount int
}

// applyProbe returns the topology that follows from a probe.
func (t topology) applyProbe(result probeResult, now time.Time) topology {
	if result.address == t.address && result.ackCount < t.replicaCount {
		if t.missingSince.IsZero() {
			t.missingSince = now
		}
		if now.Sub(t.missingSince) < ReplicaLossTimeout {
			return t
		}
	}
	return topology{client: t.client, isProbed: true, address: result.address, replicaCount: result.ackCount}
}

func (p *Primary) monitorReplicas() {
	for {
		interval := probeInterval
		if p.refreshTopology(p.ctx) != nil || !p.topology.Load().missingSince.IsZero() {
			interval = probeRetryInterval
		}
		select {
		case <-p.ctx.Done():
			return
		case <-time.After(interval):
		}
	}
}

// refreshTopology runs updateTopology, or waits for the run that is in progress.
func (p *Primary) refreshTopology(ctx context.Context) error {
	select {
	case result := <-p.probes.DoChan("", func() (any, error) { return nil, p.updateTopology() }):
		return result.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// updateTopology probes the primary. If that fails or a replica is missing, it
// probes again with a new client, which asks Sentinel, the cluster or DNS for the
// primary: open connections may lead to a server that has been replaced.
func (p *Primary) updateTopology() error {
	current := *p.topology.Load()
	result, err := p.probeReplicas(current.client, current.replicaCount)
	if current.isProbed && (err != nil || result.ackCount < current.replicaCount) {
		candidate := p.url.NewClient()
		result, err = p.probeReplicas(candidate, 0)
		if err == nil && result.address != current.address {
			current.client = candidate
		} else {
			_ = candidate.Close() // Only the probe has used it.
		}
	}
	if err == nil {
		p.storeTopology(current.applyProbe(result, time.Now()))
	}
	return err
}

// storeTopology publishes next, and closes the client that is no longer in use.
func (p *Primary) storeTopology(next topology) {
	p.mu.Lock()
	defer p.mu.Unlock()
	unused := &next
	if p.ctx.Err() == nil {
		unused = p.topology.Swap(&next)
	}
	if unused.client != p.topology.Load().client {
		_ = unused.client.Close() // Its callers get an error that IsTopologyChange accepts.
	}
}

var serverAddressPattern = regexp.MustCompile(`\bladdr=\S+`)

// probeReplicas counts the replicas that acknowledge a write. It does without
// INFO and ROLE, which ACLs commonly deny. A server that refuses WAIT has none.
// The first expectedCount replicas get ackTimeout, and others discoveryTimeout.
func (p *Primary) probeReplicas(client redis.UniversalClient, expectedCount int) (probeResult, error) {
	ctx, cancel := context.WithTimeout(p.ctx, probeTimeout)
	defer cancel()
	pipe, err := p.openPipeline(ctx, client)
	if err != nil {
		return probeResult{}, err
	}
	barrier, info := pipe.Eval(ctx, barrierScript, p.keys[1:]), pipe.Do(ctx, "CLIENT", "INFO")
	pipe.Do(ctx, "WAIT", expectedCount, ackTimeout.Milliseconds())
	acks := pipe.Do(ctx, "WAIT", math.MaxInt16, discoveryTimeout.Milliseconds())
	_, _ = pipe.Exec(ctx) // Each command holds its own error.
	ackCount, err := acks.Int()
	if barrier.Err() != nil || redis.HasErrorPrefix(err, "unknown command") || redis.IsPermissionError(err) {
		err = barrier.Err()
	}
	text, _ := info.Text() // Without it, every server has the same address.
	return probeResult{serverAddressPattern.FindString(text), ackCount}, err
}
