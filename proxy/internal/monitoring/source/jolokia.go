package source

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpclient"
	"github.com/tidegate/tidegate/proxy/internal/services/jolokia"
)

// QueryJolokia posts requests to the agent at url in one fetch, and returns one response per
// request. It sends an Origin header, which an agent with strict checking requires.
func QueryJolokia(ctx context.Context, client *httpclient.Client, url string, requests ...jolokia.Request) ([]gjson.Result, error) {
	var message any = requests
	if len(requests) == 1 {
		message = requests[0]
	}
	body, err := json.Marshal(message)
	if err != nil {
		return nil, err
	}
	response, err := client.FetchJSON(ctx, httpclient.Request{URL: url, Body: body, SendsOrigin: true})
	if err != nil {
		return nil, err
	}
	if response.IsObject() && len(requests) == 1 || response.IsArray() && response.Get("#").Int() == int64(len(requests)) {
		return response.Array(), nil
	}
	_, err = jolokia.ParseValue(response)
	if err == nil {
		err = fmt.Errorf("expected %d responses from the agent, found %.100q", len(requests), response.Raw)
	}
	return nil, err
}

type jolokiaReader struct {
	*httpclient.Client
	url    string
	gauges []*config.Gauge
}

func (r *jolokiaReader) Read(ctx context.Context) []Sample {
	requests := make([]jolokia.Request, len(r.gauges))
	for i, g := range r.gauges {
		requests[i] = jolokia.Request{Type: "read", MBean: g.MBean, Attribute: g.Attribute}
		if !isPattern(g.MBean) {
			requests[i].Path = g.Path
		}
	}
	responses, err := QueryJolokia(ctx, r.Client, r.url, requests...)
	if err != nil {
		return newFailedSamples(len(r.gauges), err)
	}
	samples := make([]Sample, len(r.gauges))
	for i, g := range r.gauges {
		samples[i] = newSample(readAttribute(responses[i], g)).wrapError(g.MBean + " " + g.Attribute)
	}
	return samples
}

func isPattern(mbean string) bool { return strings.ContainsAny(mbean, "*?") }

// readAttribute returns g's attribute from response, summed over all MBeans if g.MBean is a pattern.
func readAttribute(response gjson.Result, g *config.Gauge) (float64, error) {
	value, err := jolokia.ParseValue(response)
	if err != nil {
		return 0, err
	}
	if !isPattern(g.MBean) {
		return SumJSONValue(value)
	}
	return sumItems(value, func(bean gjson.Result) gjson.Result {
		found := bean.Get(gjson.Escape(g.Attribute))
		for member := range strings.FieldsFuncSeq(g.Path, func(r rune) bool { return r == '/' }) {
			found = found.Get(gjson.Escape(member))
		}
		return found
	})
}
