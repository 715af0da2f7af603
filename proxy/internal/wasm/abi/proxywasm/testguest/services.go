//go:build wasip1

package main

import (
	"encoding/binary"
	"math"
	"strconv"
	"time"

	"github.com/proxy-wasm/proxy-wasm-go-sdk/properties"
	"github.com/proxy-wasm/proxy-wasm-go-sdk/proxywasm"
	"github.com/proxy-wasm/proxy-wasm-go-sdk/proxywasm/types"
)

// postToAuth posts to the upstream "auth" and calls then with the response. status is empty if the call failed.
func postToAuth(path string, timeout uint32, then func(body []byte, status string)) error {
	headers := [][2]string{{":authority", ""}, {":method", "POST"}, {":path", path}}
	_, err := proxywasm.DispatchHttpCall("auth", headers, []byte("who?"), nil, timeout, func(headerCount, size, _ int) {
		if headerCount == 0 {
			then(nil, "")
			return
		}
		headers, err := proxywasm.GetHttpCallResponseHeaders()
		must(err)
		body, _ := proxywasm.GetHttpCallResponseBody(0, size)
		then(body, headers[0][1])
	})
	return err
}

func authorise() types.Action {
	timeout, _ := strconv.Atoi(getHeader("x-timeout"))
	err := postToAuth(getHeader("x-ask"), uint32(timeout), func(body []byte, status string) {
		if status != "200" {
			sendReply(403, "auth said ", strconv.Quote(status))
			return
		}
		must(proxywasm.AddHttpRequestHeader("x-user", string(body)))
		must(proxywasm.ResumeHttpRequest())
	})
	if err != nil {
		return sendReply(500, err)
	}
	return types.ActionPause
}

func incrementCounter() types.Action {
	for {
		text, version, err := proxywasm.GetSharedData("count")
		if err == types.ErrorStatusNotFound {
			must(proxywasm.SetSharedData("count", []byte("0"), 0))
			continue
		}
		n, _ := strconv.Atoi(string(text))
		if err = proxywasm.SetSharedData("count", strconv.AppendInt(nil, int64(n+1), 10), version); err == types.ErrorStatusCasMismatch {
			continue
		}
		must(err)
		requests, level := proxywasm.DefineCounterMetric("requests"), proxywasm.DefineGaugeMetric("level")
		requests.Increment(1)
		level.Add(-2)
		proxywasm.DefineHistogramMetric("sizes").Record(10)
		return sendReply(200, n+1, requests.Value(), level.Value())
	}
}

// propertyReporter reports properties in response headers and in the log.
type propertyReporter struct{ types.DefaultHttpContext }

func (*propertyReporter) OnHttpRequestHeaders(int, bool) types.Action {
	must(proxywasm.SetProperty([]string{"mine"}, []byte("kept")))
	return types.ActionContinue
}

func (*propertyReporter) OnHttpResponseHeaders(int, bool) types.Action {
	add := func(name, value string) { must(proxywasm.AddHttpResponseHeader("x-"+name, value)) }
	for name, get := range map[string]func() (string, error){
		"path": properties.GetRequestPath, "url-path": properties.GetRequestUrlPath, "query": properties.GetRequestQuery,
		"method": properties.GetRequestMethod, "scheme": properties.GetRequestScheme, "protocol": properties.GetRequestProtocol,
		"agent": properties.GetRequestUserAgent, "source": properties.GetDownstreamRemoteAddress, "route": properties.GetRouteName,
		"cluster": properties.GetClusterName, "name": properties.GetPluginName, "root": properties.GetPluginRootId,
	} {
		value, err := get()
		must(err)
		add(name, value)
	}
	headers, _ := properties.GetRequestHeaders()
	arrived, _ := properties.GetRequestTime()
	mine, _ := proxywasm.GetProperty([]string{"mine"})
	add("host", headers[":authority"])
	add("recent", strconv.FormatBool(time.Since(arrived).Abs() < time.Hour))
	add("mine", string(mine))
	if bits, err := proxywasm.GetProperty([]string{"tidegate", "gauge", "load"}); err == nil {
		add("load", strconv.FormatFloat(math.Float64frombits(binary.LittleEndian.Uint64(bits)), 'f', -1, 64))
	}
	return types.ActionContinue
}

func (*propertyReporter) OnHttpStreamDone() {
	code, _ := properties.GetResponseCode()
	proxywasm.LogInfof("done with %s: %d", getHeader(":path"), code)
}
