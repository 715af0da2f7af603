package source

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpclient"
)

// An endpoint reads the json, text and prometheus gauges of one URL, with one
// fetch for each Accept header that they need.
type endpoint struct {
	*httpclient.Client
	gaugeCount      int
	representations map[string]*representation // By Accept header.
}

// A representation is the body that a URL returns for one Accept header, and the
// gauges that are read from it.
type representation struct {
	request    httpclient.Request
	gauges     []*config.Gauge
	indexes    []int // Of gauges, among those of the endpoint.
	json       jsonExtractor
	isBuffered bool // False if all gauges are prometheus gauges, for which the body is streamed.
}

func newEndpoint(client *httpclient.Client, url string, gauges []*config.Gauge) *endpoint {
	// A text gauge shares another's fetch. max makes the choice independent of the order of gauges.
	textAccept := ""
	for _, g := range gauges {
		textAccept = max(textAccept, getAccept(g))
	}
	e := &endpoint{Client: client, gaugeCount: len(gauges), representations: map[string]*representation{}}
	for i, g := range gauges {
		accept := cmp.Or(getAccept(g), textAccept)
		if e.representations[accept] == nil {
			e.representations[accept] = &representation{request: httpclient.Request{URL: url, Accept: accept}}
		}
		e.representations[accept].addGauge(g, i)
	}
	return e
}

// getAccept returns the Accept header that a gauge needs, or "" if it needs none.
func getAccept(g *config.Gauge) string {
	switch g.Source {
	case "prometheus":
		return g.Series.Accept()
	case "json":
		return "application/json, */*;q=0.1"
	}
	return ""
}

func (e *endpoint) Read(ctx context.Context) []Sample {
	samples := make([]Sample, e.gaugeCount)
	for _, r := range e.representations {
		for i, sample := range r.readSamples(ctx, e.Client) {
			samples[r.indexes[i]] = sample
		}
	}
	return samples
}

func (r *representation) addGauge(g *config.Gauge, index int) {
	if g.Source == "json" {
		r.json.add(g.Path, len(r.gauges))
	}
	r.gauges = append(r.gauges, g)
	r.indexes = append(r.indexes, index)
	r.isBuffered = r.isBuffered || g.Source != "prometheus"
}

func (r *representation) readSamples(ctx context.Context, client *httpclient.Client) []Sample {
	var document *httpclient.Document
	var sums []seriesSum
	err := client.Fetch(ctx, r.request, func(body io.Reader) (err error) {
		if r.isBuffered {
			document, err = httpclient.ReadDocument(body)
			if err != nil {
				return err
			}
			body = strings.NewReader(document.Text)
		}
		sums, err = scanSums(body, r.gauges)
		return err
	})
	if err != nil {
		return newFailedSamples(len(r.gauges), err)
	}
	samples := make([]Sample, len(r.gauges))
	r.json.extract(document, samples)
	for i, g := range r.gauges {
		switch g.Source {
		case "prometheus":
			samples[i] = sums[i].toSample()
		case "text":
			samples[i] = newSample(extractNumber(document, g.Pattern))
		}
	}
	return samples
}

// extractNumber parses the first match of pattern in d: the group named "value",
// or else the first group, or else the whole match.
func extractNumber(d *httpclient.Document, pattern *regexp.Regexp) (float64, error) {
	match := pattern.FindStringSubmatch(d.Text)
	if match == nil {
		return 0, fmt.Errorf("nothing in the response matches %#q", pattern)
	}
	group := pattern.SubexpIndex("value")
	if group < 0 {
		group = min(1, pattern.NumSubexp())
	}
	value, err := gauge.ParseNumber(match[group])
	if err != nil {
		return 0, fmt.Errorf("pattern %#q: %w", pattern, err)
	}
	return value, nil
}
