//go:build wasip1

// Command testguest is a plugin written with the Proxy-Wasm project's Go SDK, for tests. Its configuration names one of
// several behaviours, so that one module, compiled once, covers them all.
package main

import (
	"fmt"
	"strings"

	"github.com/proxy-wasm/proxy-wasm-go-sdk/proxywasm"
	"github.com/proxy-wasm/proxy-wasm-go-sdk/proxywasm/types"
)

func main() {}

func init() {
	proxywasm.SetPluginContext(func(uint32) types.PluginContext { return new(root) })
}

type root struct {
	types.DefaultPluginContext
	behaviour string
	postponed []uint32
	ticks     proxywasm.MetricCounter
}

func (r *root) OnPluginStart(int) types.OnPluginStartStatus {
	config, _ := proxywasm.GetPluginConfiguration()
	switch r.behaviour = string(config); r.behaviour {
	case "postpone":
		r.ticks = proxywasm.DefineCounterMetric("ticks")
		must(proxywasm.SetTickPeriodMilliSeconds(10))
	case "fetch":
		must(postToAuth("/token", 60_000, func(body []byte, _ string) { must(proxywasm.SetSharedData("token", body, 0)) }))
	}
	if r.NewHttpContext(0) == nil {
		proxywasm.LogErrorf("no behaviour is called %q", r.behaviour)
		return types.OnPluginStartStatusFailed
	}
	return types.OnPluginStartStatusOK
}

func (r *root) OnTick() {
	r.ticks.Increment(1)
	for _, id := range r.postponed {
		if proxywasm.SetEffectiveContext(id) == nil {
			must(proxywasm.AddHttpRequestHeader("x-resumed", "by a tick"))
			must(proxywasm.ResumeHttpRequest())
		}
	}
	r.postponed = nil
}

func (r *root) NewHttpContext(id uint32) types.HttpContext {
	switch r.behaviour {
	case "fields":
		return new(headerEditor)
	case "whole":
		return new(bodyBufferer)
	case "chunks":
		return new(chunkRewriter)
	case "authorise":
		return &onRequest{handle: authorise}
	case "count":
		return &onRequest{handle: incrementCounter}
	case "properties":
		return new(propertyReporter)
	case "fetch":
		return &onRequest{handle: func() types.Action {
			token, _, _ := proxywasm.GetSharedData("token")
			return sendReply(200, string(token))
		}}
	case "postpone":
		return &onRequest{handle: func() types.Action {
			r.postponed = append(r.postponed, id)
			return types.ActionPause
		}}
	}
	if strings.HasPrefix(r.behaviour, "{") {
		return &onRequest{handle: func() types.Action { return sendReply(200, r.behaviour) }}
	}
	return nil
}

type onRequest struct {
	types.DefaultHttpContext
	handle func() types.Action
}

func (o *onRequest) OnHttpRequestHeaders(int, bool) types.Action { return o.handle() }

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func getHeader(name string) string {
	value, _ := proxywasm.GetHttpRequestHeader(name)
	return value
}

func sendReply(status uint32, body ...any) types.Action {
	must(proxywasm.SendHttpResponse(status, [][2]string{{"x-from", "plugin"}}, fmt.Append(nil, body...), -1))
	return types.ActionPause
}
