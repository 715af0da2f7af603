package config

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/tidegate/tidegate/proxy/internal/config/decode"
	"github.com/tidegate/tidegate/proxy/internal/platform/http1"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpclient"
)

// HTTPSource holds the keys of a gauge that is polled over HTTP.
type HTTPSource struct {
	// URL is the URL to poll. With `upstream`, it is only the path to poll on each server.
	URL URLOrPath `toml:"url" required:""`

	HTTPAccess
}

func (h *HTTPSource) validate(s section) { h.URL.checkHTTP(s, s.Has("upstream")) }

// HTTPAccess holds the credentials, headers and TLS settings of the proxy's own HTTP requests.
type HTTPAccess struct {
	// Username is the user name for authentication. HTTP requests use Basic authentication.
	Username string `toml:"username"`
	// Password is the password for `username`.
	Password Secret `toml:"password"`
	// Token is a bearer token for the Authorization header. It cannot be combined with `username`.
	Token Secret `toml:"token"`
	// Headers are additional HTTP request headers, by name.
	Headers map[string]Secret `toml:"headers"`

	ClientTLS
}

func (a *HTTPAccess) validate(s section) {
	switch {
	case a.Password != "" && a.Username == "":
		s.Reject("password", "found a password without a username; add username")
	case a.Token != "" && a.Username != "":
		s.Reject("token", "found both token and username; expected only one of them")
	case !http1.IsValidValue(a.Token.Reveal()):
		s.Reject("token", "contains a line break or another control character; remove it")
	}
	for name, value := range a.Headers {
		if !http1.IsValidName(name) || !http1.IsValidValue(value.Reveal()) {
			s.Reject(decode.JoinKey("headers", name), "invalid HTTP header; expected a name without spaces and a value without line breaks")
		}
	}
}

// NewClientOptions returns the credentials, headers and TLS settings as options for an HTTP client.
func (a *HTTPAccess) NewClientOptions() httpclient.Options {
	header := http.Header{}
	if a.Username != "" {
		header.Set("Authorization", httpclient.FormatBasicAuth(a.Username, a.Password.Reveal()))
	}
	if a.Token != "" {
		header.Set("Authorization", "Bearer "+a.Token.Reveal())
	}
	for name, value := range a.Headers {
		header.Set(name, value.Reveal())
	}
	return httpclient.Options{Header: header, TLS: a.NewTLSClient(nil)}
}

// A URLOrPath is a URL, or only its path and query.
type URLOrPath struct {
	URL
}

// UnmarshalText parses a URL, or a path that starts with a slash.
func (u *URLOrPath) UnmarshalText(text []byte) error {
	if path, err := url.ParseRequestURI(string(text)); err == nil && strings.HasPrefix(string(text), "/") {
		u.URL.URL = *path
		return nil
	}
	return u.URL.UnmarshalText(text)
}

// checkHTTP validates the key "url": a path if hasUpstream, and otherwise an HTTP URL.
func (u *URLOrPath) checkHTTP(s section, hasUpstream bool) {
	switch {
	case !s.IsValid("url"):
	case hasUpstream && u.Host != "":
		s.Reject("url", `found %q; expected only a path, such as "/stats", because upstream is set`, u)
	case !hasUpstream && u.Scheme != "http" && u.Scheme != "https":
		s.Reject("url", `found %q; expected an http or https URL, such as "http://127.0.0.1:9000/stats"`, u)
	}
}
