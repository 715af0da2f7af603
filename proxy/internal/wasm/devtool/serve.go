package devtool

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
)

// maxRealWait bounds a step's After for an http-wasm or Proxy-Wasm plugin, whose timers use the real clock.
const maxRealWait = time.Minute

// A result is what the client and the upstream saw of one request.
type result struct {
	status        int              // Of the response; 0 if a native plugin admitted or deferred the request without one.
	response      exchange.Capture // Empty if the proxy would write the response.
	isForwarded   bool
	forwardedBody []byte
	elapsed       time.Duration // Of the call into the host.
	err           error         // Why the proxy would send an error response.
}

// serveRequest passes ex through the plugin to an upstream that sends response, which may be nil.
// It stores the verdict in ex, which the caller must finish.
func (r *testGate) serveRequest(ex *exchange.Exchange, response *Response) *result {
	response = cmp.Or(response, &defaultResponse)
	res := &result{response: exchange.Capture{Limit: math.MaxInt64}}
	upstream := &recordingUpstream{res, response}
	startedAt := time.Now()
	if r.program != nil {
		ex.Verdict = r.Decide(ex)
		res.elapsed = time.Since(startedAt)
		res.status = ex.Verdict.Status
		if ex.Verdict.Action == exchange.Admit {
			res.err = upstream.Serve(ex, &res.response)
			ex.Status = response.Status
		}
	} else {
		res.err = host.FilterPlugin{Plugin: r.Plugin}.Filter(ex, &res.response, upstream)
		res.elapsed = time.Since(startedAt)
		res.status = cmp.Or(res.response.Header.Status, ex.Verdict.Status)
		ex.Status = res.status
	}
	if errors.Is(res.err, exchange.ErrRefused) {
		res.err = nil
	}
	if ex.Verdict.Action == exchange.Shed {
		res.status = cmp.Or(res.status, http.StatusServiceUnavailable)
	}
	return res
}

func waitInRealTime(duration time.Duration) error {
	if duration > maxRealWait {
		return fmt.Errorf("after is %v; expected at most %v, because http-wasm and Proxy-Wasm plugins use the real clock", duration, maxRealWait)
	}
	time.Sleep(duration)
	return nil
}
