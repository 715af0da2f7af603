package notify

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v7"
	"golang.org/x/net/http/httpproxy"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpclient"
)

// postJSON posts message to target, and marks errors that a retry cannot fix as permanent.
// buildHeaders, unless nil, returns additional headers for the encoded body.
func postJSON(ctx context.Context, cfg *config.Notifier, target string, message any, buildHeaders func([]byte) http.Header) error {
	body, err := json.Marshal(message)
	if err != nil {
		return backoff.Permanent(err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target, bytes.NewReader(body))
	if err != nil {
		return errors.New("invalid URL") // err would quote the secret path.
	}
	request.Header = http.Header{"User-Agent": {httpclient.UserAgent}, "Accept": {"*/*"}, "Content-Type": {"application/json"}}
	if buildHeaders != nil {
		maps.Copy(request.Header, buildHeaders(body))
	}
	options := cfg.NewClientOptions()
	maps.Copy(request.Header, options.Header)
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	response, err := newProxiedClient(options).Do(request)
	if urlErr, isURLError := errors.AsType[*url.Error](err); isURLError {
		err = urlErr.Err // urlErr quotes the secret path.
	}
	if err != nil {
		return fmt.Errorf("%s: %w", cfg.URL, cmp.Or(context.Cause(ctx), err))
	}
	defer response.Body.Close()
	status := response.StatusCode
	err = fmt.Errorf("%s: %w", cfg.URL, httpclient.StatusError{Code: status})
	switch retryAfterSeconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16); {
	case status/100 == 2:
		return nil
	case retryAfterSeconds > 0:
		return backoff.RetryAfter(min(time.Duration(retryAfterSeconds)*time.Second, maxRetryDelay), err)
	case status < 500 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests:
		return backoff.Permanent(err)
	}
	return err
}

// newProxiedClient returns a client that follows HTTPS_PROXY, HTTP_PROXY and NO_PROXY. It uses
// net/http, which supports every kind of proxy, and keeps no connection, because events are rare.
func newProxiedClient(options httpclient.Options) *http.Client {
	// http.ProxyFromEnvironment would read the variables only once per process.
	getProxy := httpproxy.FromEnvironment().ProxyFunc()
	return &http.Client{CheckRedirect: checkRedirect, Transport: &http.Transport{
		Proxy:           func(request *http.Request) (*url.URL, error) { return getProxy(request.URL) },
		TLSClientConfig: options.TLS.Config(), DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10,
	}}
}

// checkRedirect stops at a redirect that would send credentials to another origin or turn the POST into a GET.
func checkRedirect(next *http.Request, via []*http.Request) error {
	isSameOrigin := next.URL.Scheme == via[0].URL.Scheme && next.URL.Host == via[0].URL.Host
	if !isSameOrigin || next.Method != http.MethodPost || len(via) > httpclient.MaxRedirects {
		return http.ErrUseLastResponse
	}
	return nil
}
