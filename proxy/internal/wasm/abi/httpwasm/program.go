// Package httpwasm runs plugins written for the http-wasm handler ABI, which Traefik and Dapr use. A guest may keep
// request state anywhere in its memory, so each request has exclusive use of an instance until the response header arrives.
package httpwasm

import (
	"errors"
	"sync"

	"github.com/tetratelabs/wazero/api"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/wasm/abi/foreign"
	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
)

// maxInstances bounds the pool when instances are so small that its memory limit does not.
const maxInstances = 8192

// MatchesABI reports whether m implements the http-wasm handler ABI.
func MatchesABI(m *host.Module) bool { return m.HasExport("handle_request") }

// Link makes the ABI's host functions available to m.
func Link(m *host.Module) error { return m.Link("http_handler", listHostFuncs()) }

type program struct {
	env    *host.Env
	config []byte
	pool   *host.Pool

	snapshot         *host.Snapshot // Nil if every instance runs the module's startup.
	snapshotFeatures uint64

	calls sync.Pool
}

// A guest is the host-side state of one instance.
type guest struct {
	*program
	handleRequest, handleResponse api.Function
	stack                         [2]uint64
	features                      uint64 // Enabled during startup, and so for every request.
	call                          *call  // Nil outside a request.
}

// Load configures the module. The returned program also implements exchange.Filter.
func Load(env *host.Env) (host.Program, error) {
	config, err := foreign.EncodeConfig(env)
	if err != nil {
		return nil, err
	}
	if err := Link(env.Module); err != nil {
		return nil, err
	}
	p := &program{env: env, config: config}
	p.calls.New = func() any { return new(call) }
	first, err := p.newInstance()
	if err != nil {
		return nil, err
	}
	p.snapshot, p.snapshotFeatures = first.TakeSnapshot(), first.Data.(*guest).features
	if p.snapshot != nil {
		first.Close() // A copy shares the snapshot's memory, which the original would duplicate.
		if first, err = p.newInstance(); err != nil {
			return nil, err
		}
	}
	fit := int64(env.Pool) / max(first.Memory.MeasureUsage(), 1)
	p.pool = env.NewPool(int(min(max(fit, 1), maxInstances)), p.newInstance)
	p.pool.Seed(first)
	return p, nil
}

func (p *program) newInstance() (*host.Instance, error) {
	g := &guest{program: p}
	if p.snapshot != nil {
		g.features = p.snapshotFeatures
		return p.snapshot.NewInstance(g, g.bindExports)
	}
	return p.env.NewInstance(g, g.bindExports)
}

func (g *guest) bindExports(in *host.Instance) (err error) {
	g.handleRequest, err = in.LookupExport("handle_request", ":I")
	if err != nil {
		return err
	}
	g.handleResponse, err = in.LookupExport("handle_response", "ii:")
	if err == nil && g.handleResponse == nil {
		err = errors.New("the module exports handle_request but not handle_response")
	}
	return err
}

// Start does nothing: this ABI has no background work.
func (p *program) Start() func() { return func() {} }

func (p *program) Usage() host.Usage { return p.pool.Usage() }

// Decide returns the verdict implied by handle_request, which sees an empty body. The guest's edits are discarded.
func (p *program) Decide(ex *exchange.Exchange) exchange.Verdict {
	c := p.acquireCall(ex, nil)
	defer c.finish()
	proceed, err := c.handleRequest()
	switch {
	case err != nil:
		return p.env.ApplyOnError()
	case proceed:
		return exchange.Verdict{}
	}
	return foreign.VerdictForReply(c.headerMaps[responseHeaders].Status())
}

// Filter runs the guest around the rest of the route.
func (p *program) Filter(ex *exchange.Exchange, w exchange.ResponseWriter, next exchange.Handler) error {
	c := p.acquireCall(ex, w)
	defer c.finish()
	proceed, err := c.handleRequest()
	switch {
	case c.request.readErr != nil:
		return c.request.readErr
	case err != nil:
		c.request.restore(ex)
		return foreign.ApplyVerdict(p.env.ApplyOnError(), ex, w, next)
	case proceed:
		return c.forward(next)
	}
	return c.sendReply()
}
