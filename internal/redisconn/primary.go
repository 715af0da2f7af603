package redisconn

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/singleflight"
)

// ackTimeout is how long one call waits for replicas to acknowledge its writes.
const ackTimeout = 500 * time.Millisecond

// barrierScript makes a write that leaves no key. WAIT covers the replication
// stream only up to the connection's own last write, and a repeated script may
// find that another connection has made its writes already.
const barrierScript = `#!lua flags=allow-oom
redis.call('SET', KEYS[1], '')
return redis.call('DEL', KEYS[1])`

// ErrNotReplicated means that a script ran, but a failover could discard its writes.
var ErrNotReplicated = errors.New("the write was not acknowledged by every replica")

// A Primary runs scripts on the server that owns one key prefix, whose hash tag
// puts all its keys in one slot. It is safe for concurrent use.
type Primary struct {
	url URL
	// keys are the KEYS of every script: the prefix and a second name, neither of
	// which exists. While a slot migrates key by key, the source redirects a command
	// whose keys are missing, and the target refuses it with TRYAGAIN if it names
	// more than one. So no script runs on a server that has only some of the keys.
	keys []string

	topology atomic.Pointer[topology]
	mu       sync.Mutex // Orders Close and a replacement of the client.

	ctx          context.Context // Ends at Close.
	cancel       context.CancelFunc
	startMonitor sync.Once
	probes       singleflight.Group
}

// NewPrimary returns a Primary with a client of its own. It dials, and starts to
// monitor replicas, when it is first used.
func NewPrimary(url URL, prefix string) *Primary {
	p := &Primary{url: url, keys: []string{prefix, prefix + "barrier"}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.topology.Store(&topology{client: url.NewClient()})
	return p
}

// Client returns the client for commands on one key. Do not keep it: a failover
// may close and replace it.
func (p *Primary) Client() redis.UniversalClient { return p.loadTopology().client }

// HasReplicas reports whether RunReplicated currently waits for any replica.
func (p *Primary) HasReplicas() bool { return p.loadTopology().replicaCount > 0 }

func (p *Primary) loadTopology() *topology {
	p.startMonitor.Do(func() { go p.monitorReplicas() })
	return p.topology.Load()
}

// Close closes the connections, which interrupts blocking reads.
func (p *Primary) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cancel()
	return p.topology.Load().client.Close()
}

// Run runs a script whose KEYS[1] is the prefix.
func (p *Primary) Run(ctx context.Context, script *redis.Script, args ...any) *redis.Cmd {
	return script.Run(ctx, p.Client(), p.keys, args...)
}

// RunReplicated is Run, but fails with ErrNotReplicated unless every replica has
// what the script read and wrote. It needs all of them, since any one may be
// promoted. Without replicas it sends only the script.
func (p *Primary) RunReplicated(ctx context.Context, script *redis.Script, args ...any) *redis.Cmd {
	if !p.loadTopology().isProbed {
		if err := p.refreshTopology(ctx); err != nil {
			return redis.NewCmdResult(nil, err)
		}
	}
	current := p.topology.Load()
	if current.replicaCount == 0 {
		return script.Run(ctx, current.client, p.keys, args...)
	}
	result := p.evalAndWait(ctx, current, script.EvalSha, args)
	if redis.HasErrorPrefix(result.Err(), "NOSCRIPT") {
		return p.evalAndWait(ctx, current, script.Eval, args)
	}
	return result
}

type evalFunc func(context.Context, redis.Scripter, []string, ...any) *redis.Cmd

func (p *Primary) evalAndWait(ctx context.Context, current *topology, eval evalFunc, args []any) *redis.Cmd {
	pipe, err := p.openPipeline(ctx, current.client)
	if err != nil {
		return redis.NewCmdResult(nil, err)
	}
	result := eval(ctx, pipe, p.keys, args...)
	pipe.Eval(ctx, barrierScript, p.keys[1:])
	acks := pipe.Do(ctx, "WAIT", current.replicaCount, ackTimeout.Milliseconds())
	if _, err := pipe.Exec(ctx); err != nil {
		reloadSlots(ctx, current.client)
		return redis.NewCmdResult(nil, err)
	}
	if ackCount, _ := acks.Int(); ackCount < current.replicaCount { // Exec has reported errors.
		return redis.NewCmdResult(nil, fmt.Errorf("%w: %d of %d within %v", ErrNotReplicated, ackCount, current.replicaCount, ackTimeout))
	}
	return result
}

// openPipeline returns a pipeline that uses one connection to the primary. A
// cluster client's own pipeline would send WAIT elsewhere, as it has no key.
func (p *Primary) openPipeline(ctx context.Context, client redis.UniversalClient) (redis.Pipeliner, error) {
	cluster, ok := client.(*redis.ClusterClient)
	if !ok {
		return client.Pipeline(), nil
	}
	node, err := cluster.MasterForKey(ctx, p.keys[0])
	if err != nil {
		return nil, err
	}
	return node.Pipeline(), nil
}

// reloadSlots updates a cluster client, which does not see the redirections
// that a pipeline from openPipeline gets.
func reloadSlots(ctx context.Context, client redis.UniversalClient) {
	if cluster, ok := client.(*redis.ClusterClient); ok {
		cluster.ReloadState(ctx)
	}
}

// IsTopologyChange reports whether err comes from a slot migration, a failover
// or the loss of a replica, so that the same call is likely to succeed shortly.
// The call may have taken effect.
func IsTopologyChange(err error) bool {
	_, moved := redis.IsMovedError(err)
	_, asked := redis.IsAskError(err)
	return moved || asked || redis.IsTryAgainError(err) || errors.Is(err, ErrNotReplicated) ||
		redis.HasErrorPrefix(err, "UNBLOCKED") || // The primary was demoted during WAIT.
		errors.Is(err, redis.ErrClosed) || errors.Is(err, net.ErrClosed) // Connections to a former primary are closed.
}
