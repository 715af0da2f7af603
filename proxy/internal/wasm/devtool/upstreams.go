package devtool

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
	"github.com/tidegate/tidegate/proxy/internal/wasm/loader"
)

// This file simulates the upstreams of a test case.

var defaultResponse = Response{Status: http.StatusOK}

// A recordingUpstream is the upstream of one request.
type recordingUpstream struct {
	result   *result
	response *Response
}

func (u *recordingUpstream) Serve(ex *exchange.Exchange, w exchange.ResponseWriter) (err error) {
	if ex.Body != nil {
		u.result.forwardedBody, err = io.ReadAll(ex.Body)
		if err != nil {
			return err
		}
	}
	u.result.isForwarded = true
	ex.ForwardedAt, ex.RespondedAt = ex.ArrivedAt, ex.ArrivedAt.Add(u.response.Latency)
	return u.response.writeTo(w)
}

func (r *Response) writeTo(w exchange.ResponseWriter) error {
	header := httpmsg.ResponseHeader{Status: r.Status, BodyLength: int64(len(r.Body))}
	for _, name := range slices.Sorted(maps.Keys(r.Headers)) {
		for _, value := range r.Headers[name] {
			header.Headers.Add([]byte(name), []byte(value))
		}
	}
	return exchange.WriteResponse(w, &header, []byte(r.Body), nil)
}

// A stubUpstream responds to a Proxy-Wasm plugin's HTTP calls, which run on their own goroutines.
type stubUpstream struct{ response atomic.Pointer[Response] }

func (u *stubUpstream) Serve(_ *exchange.Exchange, w exchange.ResponseWriter) error {
	return cmp.Or(u.response.Load(), &defaultResponse).writeTo(w)
}

// newFilterSpec returns the spec of an http-wasm or Proxy-Wasm plugin. The gate's gauges must exist.
func (r *testGate) newFilterSpec(keys config.Plugin, module *host.Module) (host.Spec, error) {
	r.upstreams = map[string]*stubUpstream{}
	for _, name := range keys.Upstreams {
		r.upstreams[name] = new(stubUpstream)
	}
	filterLoader := loader.Loader{
		GetGauge:    func(name string) *gauge.Gauge { return r.gauges[name] },
		GetUpstream: func(name string) exchange.Handler { return r.upstreams[name] },
	}
	return filterLoader.NewSpec("test", keys, module, "")
}

// setCallResponses sets the response of each upstream in calls. The others keep theirs.
func (r *testGate) setCallResponses(calls map[string]*Response) error {
	for _, name := range slices.Sorted(maps.Keys(calls)) {
		if r.upstreams[name] == nil {
			return fmt.Errorf(`calls: there is no upstream %q; list it under "upstreams" at the top of the file`, name)
		}
		r.upstreams[name].response.Store(calls[name])
	}
	return nil
}

// A testLimiter is an upstream's limiter, of which a plugin can only read the saturation.
type testLimiter struct {
	exchange.Limiter
	saturation float64
}

func (l *testLimiter) GetSaturation(*exchange.Exchange) float64 { return l.saturation }

// newTestSplit returns a split whose only positive weight is that of the first name, or nil if there are no names.
func newTestSplit(names []string) *exchange.Split {
	if len(names) == 0 {
		return nil
	}
	split := new(exchange.Split)
	for _, name := range names {
		split.Destinations = append(split.Destinations, exchange.Destination{Name: name, Limiter: new(testLimiter)})
	}
	split.Destinations[0].Weight = 1
	return split
}
