// Package inspect reads and changes a registered service through its Actuator
// and its Jolokia agent. It normalizes the formats of Spring Boot 1.x to 3.x, and
// masks secrets. It is not a proxy: each method builds its own requests and
// returns only the response members that it knows.
package inspect

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpclient"
	"github.com/tidegate/tidegate/proxy/internal/services/actuator"
	"github.com/tidegate/tidegate/proxy/internal/services/registry"
)

// An Instance is a client of one service, for one admin API request. It caches the
// endpoint index and the metric names, and is not safe for concurrent use.
type Instance struct {
	registry.Registration

	Client        *http.Client // Enforces the address allowlist, and follows no redirect.
	IsJMXWritable bool

	index   *endpointIndex
	metrics *metricList
}

// A RequestError is caused by the caller's request. Any other error is a failure of
// the instance.
type RequestError struct {
	Status int // The HTTP status code for the caller.
	Reason string
}

func (r *RequestError) Error() string { return r.Reason }

func newRequestError(status int, format string, args ...any) error {
	return &RequestError{status, fmt.Sprintf(format, args...)}
}

// isNotFound reports whether err is a 404, from this package or from the instance.
func isNotFound(err error) bool {
	requestErr, ok := errors.AsType[*RequestError](err)
	return ok && requestErr.Status == http.StatusNotFound || getStatusCode(err) == http.StatusNotFound
}

// getStatusCode returns the status code of the instance's error response in err, or 0.
func getStatusCode(err error) int {
	status, _ := errors.AsType[httpclient.StatusError](err)
	return status.Code
}

// An instanceResponse is a response whose body has been read completely.
type instanceResponse struct {
	*httpclient.Document

	statusCode  int
	contentType string
}

// sendRequest sends body, if not nil, as JSON. For a status other than 2xx it returns both the response and an error.
func (in *Instance) sendRequest(ctx context.Context, method string, target *url.URL, body any) (*instanceResponse, error) {
	request, err := newRequest(ctx, method, target, body)
	if err != nil {
		return nil, err
	}
	in.Authorize(request)
	response, err := in.Client.Do(request)
	if err != nil {
		return nil, wrapWithURL(target, errors.Unwrap(err)) // The *url.Error would expose the query.
	}
	defer response.Body.Close()
	document, err := httpclient.ReadDocument(response.Body)
	if err != nil {
		return nil, wrapWithURL(target, err)
	}
	if response.StatusCode/100 != 2 {
		err = httpclient.StatusError{Code: response.StatusCode}
	}
	return &instanceResponse{document, response.StatusCode, response.Header.Get("Content-Type")}, wrapWithURL(target, err)
}

func newRequest(ctx context.Context, method string, target *url.URL, body any) (*http.Request, error) {
	var content io.Reader
	if body != nil {
		encoded, err := json.Marshal(body)
		if err != nil {
			return nil, err
		}
		content = bytes.NewReader(encoded)
	}
	request, err := http.NewRequestWithContext(ctx, method, target.String(), content)
	if err != nil {
		return nil, wrapWithURL(target, errors.New("the URL is not valid"))
	}
	request.Header.Set("User-Agent", "tidegate")
	request.Header.Set("Accept", actuator.AcceptHeader)
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
		// A strict Jolokia policy rejects requests without an Origin header.
		request.Header.Set("Origin", target.Scheme+"://"+target.Host)
	}
	return request, nil
}

// wrapWithURL prefixes a non-nil err with target, without its credentials and query.
func wrapWithURL(target *url.URL, err error) error {
	switch {
	case err == nil:
		return nil
	case isAccessDenied(err):
		err = fmt.Errorf("%w; check user.name and user.password in the instance's metadata", err)
	}
	return fmt.Errorf("%s: %w", config.URL{URL: *target}, err)
}

func isAccessDenied(err error) bool {
	return getStatusCode(err) == http.StatusUnauthorized || getStatusCode(err) == http.StatusForbidden
}

// sendJSON calls sendRequest and parses the response as JSON, regardless of its Content-Type.
func (in *Instance) sendJSON(ctx context.Context, method string, target *url.URL, body any) (gjson.Result, error) {
	response, err := in.sendRequest(ctx, method, target, body)
	if err != nil {
		return gjson.Result{}, err
	}
	// Unlike gjson.Valid, json.Valid bounds its recursion depth.
	if !json.Valid([]byte(response.Text)) {
		return gjson.Result{}, wrapWithURL(target, fmt.Errorf("the response is not JSON (Content-Type %q)", response.contentType))
	}
	return gjson.Parse(response.Text), nil
}

// validatePathSegment rejects a logger or metric name that a server could interpret as
// several path segments, and therefore as another endpoint.
func validatePathSegment(kind, name string) error {
	if strings.Trim(name, ". ") == "" || strings.ContainsAny(name, `/\;%`) {
		return newRequestError(http.StatusBadRequest,
			`%q is not a valid %s name: expected more than dots, and none of / \ ; %%`, name, kind)
	}
	return nil
}

// mapArray converts each element of a JSON array. The result is never nil.
func mapArray[T any](array gjson.Result, convert func(gjson.Result) T) []T {
	converted := []T{}
	if array.IsArray() {
		for _, element := range array.Array() {
			converted = append(converted, convert(element))
		}
	}
	return converted
}

// newFormatError returns the error for JSON that matches no Spring Boot version's format.
func newFormatError(endpoint string) error {
	return fmt.Errorf("the response is not in the format of Actuator's %s endpoint", endpoint)
}
