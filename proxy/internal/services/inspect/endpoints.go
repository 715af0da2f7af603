package inspect

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"
)

// An endpoint is one of the Actuator endpoints that this package may call.
type endpoint struct {
	name string   // In the admin API.
	ids  []string // In Spring Boot, newest first.
}

var (
	infoEndpoint      = endpoint{"info", []string{"info"}}
	metricsEndpoint   = endpoint{"metrics", []string{"metrics"}}
	envEndpoint       = endpoint{"env", []string{"env"}}
	loggersEndpoint   = endpoint{"loggers", []string{"loggers"}}
	threadsEndpoint   = endpoint{"threads", []string{"threaddump", "dump"}}
	sessionsEndpoint  = endpoint{"sessions", []string{"sessions"}}
	exchangesEndpoint = endpoint{"exchanges", []string{"httpexchanges", "httptrace", "trace"}}
	jmxEndpoint       = endpoint{"jmx", []string{"jolokia"}}

	endpoints = []endpoint{
		infoEndpoint, metricsEndpoint, envEndpoint, loggersEndpoint, threadsEndpoint, sessionsEndpoint, exchangesEndpoint, jmxEndpoint,
	}
)

// An endpointIndex is the list of endpoints at an instance's management URL.
type endpointIndex struct {
	base  *url.URL            // Nil if the instance registered no management URL.
	links map[string]*url.URL // By endpoint ID. Empty if the instance serves no index, as in 1.x.
}

func (in *Instance) readIndex(ctx context.Context) (*endpointIndex, error) {
	if in.index != nil {
		return in.index, nil
	}
	index := &endpointIndex{links: map[string]*url.URL{}}
	if base, err := url.Parse(in.ManagementURL); err == nil && base.Host != "" {
		index.base = base
	}
	// If the management URL is the service's root, it serves a page of the application and not an index.
	if index.base != nil && strings.TrimRight(in.ManagementURL, "/") != strings.TrimRight(in.ServiceURL, "/") {
		response, err := in.sendRequest(ctx, http.MethodGet, index.base, nil)
		if response == nil {
			return nil, err
		}
		if err == nil {
			index.addLinks(gjson.Get(response.Text, "_links"))
		}
	}
	in.index = index
	return index, nil
}

// addLinks uses only the path of a link, and only if the link names the registered host,
// because each request carries the instance's credentials. A service behind a proxy names
// its internal host, and is assumed to have its endpoints at the default paths.
func (index *endpointIndex) addLinks(links gjson.Result) {
	for id, link := range links.Map() {
		target := index.base.JoinPath(id)
		if linked, err := index.base.Parse(link.Get("href").Str); err == nil && linked.Host == index.base.Host {
			target.Path, target.RawPath = linked.Path, linked.RawPath
		}
		index.links[id] = target
	}
}

// listCandidateURLs returns e's URL from the index or, without an index, its default URL in each version.
func (index *endpointIndex) listCandidateURLs(e endpoint) (candidates []*url.URL) {
	for _, id := range e.ids {
		if link := index.links[id]; link != nil {
			return []*url.URL{link}
		}
		if index.base != nil && len(index.links) == 0 {
			candidates = append(candidates, index.base.JoinPath(id))
		}
	}
	return candidates
}

// callEndpoint invokes call with each candidate URL of e, until the result is not a 404.
func (in *Instance) callEndpoint(ctx context.Context, e endpoint, call func(*url.URL) error) error {
	index, err := in.readIndex(ctx)
	if err != nil {
		return err
	}
	for _, target := range index.listCandidateURLs(e) {
		if err := call(target); !isNotFound(err) {
			return err
		}
	}
	if index.base == nil {
		return newRequestError(http.StatusNotFound, "%s registered no management URL, so it does not expose %s", in.Name, e.name)
	}
	return newRequestError(http.StatusNotFound, "%s does not expose Actuator's %s endpoint", in.Name, strings.Join(e.ids, " or "))
}

// requestEndpoint sends a request to e, with body as JSON if it is not nil, and returns the JSON response.
func (in *Instance) requestEndpoint(ctx context.Context, method string, e endpoint, body any) (root gjson.Result, err error) {
	err = in.callEndpoint(ctx, e, func(target *url.URL) (err error) {
		root, err = in.sendJSON(ctx, method, target, body)
		return err
	})
	return root, err
}

// ListEndpoints returns the admin API names of the endpoints that the instance exposes.
func (in *Instance) ListEndpoints(ctx context.Context) ([]string, error) {
	names := []string{}
	for _, e := range endpoints {
		switch err := in.callEndpoint(ctx, e, func(target *url.URL) error { return in.probeEndpoint(ctx, target) }); {
		case err == nil, e.name == sessionsEndpoint.name && isNotFound(err) && in.hasSessionMetrics(ctx):
			names = append(names, e.name)
		case !isNotFound(err):
			return nil, err
		}
		if e.name == infoEndpoint.name {
			names = append(names, "health") // Every registration has it.
		}
	}
	return names, nil
}

// probeEndpoint returns nil if target exists. It uses OPTIONS, since a GET could cause a thread
// dump. An endpoint that denies access counts as existing, so that opening it shows the error.
func (in *Instance) probeEndpoint(ctx context.Context, target *url.URL) error {
	if len(in.index.links) > 0 {
		return nil
	}
	_, err := in.sendRequest(ctx, http.MethodOptions, target, nil)
	switch status := getStatusCode(err); {
	case isAccessDenied(err), status == http.StatusMethodNotAllowed:
		return nil
	case status/100 == 3:
		return newRequestError(http.StatusNotFound, "%v", err)
	}
	return err
}
