package proxywasm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/wasm/abi/foreign"
)

const (
	// maxCalls bounds a plugin's in-flight HTTP calls.
	maxCalls = 10_000
	// callFuel is the cost of one HTTP call, which bounds the calls per callback.
	callFuel = 100_000
)

// An httpCall is a guest's request to an upstream, or the response to one.
type httpCall struct {
	worker   *worker
	id       uint32
	isDryRun bool // The call is not sent, and is reported as failed when its stream ends.
	upstream exchange.Handler
	timeout  time.Duration

	headers, trailers foreign.HeaderMap
	body              []byte
}

// httpCall implements proxy_http_call. Calls made before the worker is activated are queued.
func (w *worker) httpCall(args []uint64) status {
	w.instance.ChargeFuel(callFuel)
	name := w.instance.Bytes(args[0], args[1])
	timeout := time.Duration(uint32(args[8])) * time.Millisecond
	c := &httpCall{worker: w, isDryRun: w.isDryRun, upstream: w.findUpstream(name), timeout: timeout}
	if c.upstream == nil {
		w.env.ReportUnsupported(fmt.Sprintf("cluster %.128q: it is not in upstreams", name))
		return w.checkArgument(fmt.Errorf(`%.64q is not among the gate's "upstreams"`, name))
	}
	if err := c.readRequest(args); err != nil {
		return w.checkArgument(err)
	}
	c.id = w.newID()
	w.put32(args[9], c.id)
	switch {
	case w.isDryRun && w.stream != nil:
		w.stream.droppedCalls = append(w.stream.droppedCalls, &httpCall{worker: w, id: c.id, isDryRun: true})
		return statusOK
	case w.isDryRun || w.activeCalls.Load() >= maxCalls:
		return statusInternalFailure
	case w.stream != nil:
		w.stream.isReplayable = false
	}
	if !w.isActivated {
		w.pendingCalls = append(w.pendingCalls, c)
		return statusOK
	}
	c.start()
	return statusOK
}

// findUpstream returns the upstream for a cluster name, or nil. Istio and Higress name
// clusters "outbound|PORT|SUBSET|HOST", which selects the upstream called HOST.
func (p *program) findUpstream(cluster []byte) exchange.Handler {
	return p.upstreams[string(cluster[bytes.LastIndexByte(cluster, '|')+1:])]
}

// readRequest copies the headers, body and trailers named by proxy_http_call's args from guest memory.
func (c *httpCall) readRequest(args []uint64) error {
	w := c.worker
	if err := w.readHeaders(&c.headers, args[2], args[3]); err != nil {
		return err
	}
	if err := w.readHeaders(&c.trailers, args[6], args[7]); err != nil {
		return err
	}
	for _, name := range []string{foreign.Authority, foreign.Method, foreign.Path} {
		if _, found := c.headers.Headers.Get(name); !found {
			return errors.New("proxy_http_call: missing required header " + name)
		}
	}
	c.body = bytes.Clone(w.instance.Bytes(args[4], args[5]))
	return foreign.CheckBodySize(w.env, len(c.body))
}

// start sends the request in the background. A timeout is delivered to the guest
// immediately, but the call counts toward maxCalls until the upstream handler returns.
func (c *httpCall) start() {
	w := c.worker
	w.activeCalls.Add(1)
	ctx, cancel := context.WithTimeout(context.Background(), cmp.Or(c.timeout, maxPause))
	result := &httpCall{worker: w, id: c.id}
	stopTimeout := context.AfterFunc(ctx, func() { (&httpCall{worker: w, id: c.id}).lockAndDeliver() })
	go func() {
		defer cancel()
		ex := exchange.New()
		defer ex.Finish()
		c.serve(ctx, ex, result)
		w.activeCalls.Add(-1)
		if stopTimeout() {
			result.lockAndDeliver()
		}
	}()
}

// serve sends the request and stores the response in result. On failure result has no headers.
func (c *httpCall) serve(ctx context.Context, ex *exchange.Exchange, result *httpCall) {
	ex.Peer, ex.Trailers = contextPeer{ctx}, c.trailers.AppendEndToEnd(nil)
	if len(c.body) > 0 || len(ex.Trailers) > 0 {
		foreign.SetRequestBody(ex, c.body)
	}
	response := exchange.Capture{Limit: int64(c.worker.env.MaxBody)}
	if c.headers.ApplyToRequest(ex, false) == nil && c.upstream.Serve(ex, &response) == nil {
		result.headers.LoadResponse(ex, &response.Header)
		result.body, result.trailers.Headers = response.Body, response.Trailers
	}
}

func (c *httpCall) lockAndDeliver() {
	c.worker.mu.Lock()
	defer c.worker.mu.Unlock()
	c.deliver()
}

func (c *httpCall) deliver() {
	if w := c.worker; !w.isTerminated {
		// A trap is recorded, and wakes the streams that are waiting for this response.
		_, _ = w.call(callbackState{callResponse: c, isDryRun: c.isDryRun}, onHTTPCallResponse,
			rootID, int(c.id), len(c.headers.Headers), len(c.body), len(c.trailers.Headers))
	}
}

func (w *worker) getCallStatus(args []uint64) status {
	code := 0
	if w.callResponse != nil && len(w.callResponse.headers.Headers) > 0 {
		code = w.callResponse.headers.Status()
	}
	w.put32(args[0], uint32(code))
	return w.copyToGuest(nil, args[1], args[2])
}

// A contextPeer is an exchange.Peer that disconnects when ctx is done.
type contextPeer struct{ ctx context.Context }

func (p contextPeer) IsDisconnected() bool { return p.ctx.Err() != nil }
func (contextPeer) InterruptBody()         {}

func (p contextPeer) WatchDisconnect(onDisconnect func()) (stop func()) {
	done := make(chan struct{})
	cancel := context.AfterFunc(p.ctx, func() {
		defer close(done)
		onDisconnect()
	})
	return func() {
		if !cancel() {
			<-done
		}
	}
}
