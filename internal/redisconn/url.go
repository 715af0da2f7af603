// Package redisconn turns a URL into a Redis client, names the keys, and runs
// scripts safely through reshards and failovers, for the proxy and the SDK alike.
package redisconn

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// slotReloadInterval bounds the time for which a Redis Cluster client sends to a replaced primary.
const slotReloadInterval = 2 * time.Second

// defaultParameters replace those of go-redis, unless the URL sets them.
var defaultParameters = map[string]string{
	"max_retries":             "-1", // A retry would repeat a command whose reply was lost.
	"context_timeout_enabled": "true",
	"dialer_retries":          "1",
	"dial_timeout":            "2s",
	"disable_identity":        "true",
}

// A URL is a parsed Redis address in one of these forms:
//
//	redis://user:password@host:6379/0
//	redis+sentinel://host:26379?master_name=main&addr=other:26379
//	redis+cluster://host:6379?addr=other:6379
//
// The scheme rediss adds TLS, for which ca, cert and key name PEM files. Other
// parameters are those of go-redis. A URL prints without credentials.
type URL struct {
	raw, redacted string
	files         tlsFiles
	newClient     func() redis.UniversalClient
}

// Parse validates a URL and reads the files that it names. Errors omit the URL, which may hold a password.
func Parse(text string) (URL, error) {
	raw := strings.TrimSpace(text)
	if !strings.Contains(raw, "://") {
		raw = "redis://" + raw
	}
	u, err := url.Parse(raw)
	// An "@" after the host means that part of a password was parsed as another component.
	if err != nil || u.Hostname() == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return URL{}, errors.New(`expected a URL such as "redis://127.0.0.1:6379", with any of "/?#@%" in the password percent-encoded`)
	}
	redacted := (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
	scheme, topology, _ := strings.Cut(strings.Replace(u.Scheme, "valkey", "redis", 1), "+")
	if scheme != "redis" && scheme != "rediss" {
		return URL{}, fmt.Errorf("unknown scheme %q; expected redis, or rediss for TLS", u.Scheme)
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return URL{}, errors.New(`the query is malformed; percent-encode any of "%;" in its values`)
	}
	files, err := takeTLSFiles(query, scheme == "rediss")
	if err != nil {
		return URL{}, err
	}
	for name, value := range defaultParameters {
		if !query.Has(name) {
			query.Set(name, value)
		}
	}
	u.Scheme, u.RawQuery = scheme, query.Encode()
	newClient, err := newClientFactory(u, topology, files)
	if err != nil {
		return URL{}, errors.New(strings.TrimPrefix(err.Error(), "redis: "))
	}
	return URL{raw: raw, redacted: redacted, files: files, newClient: newClient}, nil
}

// newClientFactory returns the client constructor for u, which is in the form that go-redis parses.
func newClientFactory(u *url.URL, topology string, files tlsFiles) (func() redis.UniversalClient, error) {
	switch query := u.Query(); {
	case topology == "sentinel" || topology == "" && query.Has("master_name"):
		if query.Get("master_name") == "" {
			return nil, errors.New("master_name is missing; expected ?master_name=NAME in a Sentinel URL")
		}
		return buildFactory(u, redis.ParseFailoverURL, redis.NewFailoverClient, func(o *redis.FailoverOptions) {
			o.Dialer = files.newDialer(o.TLSConfig, o.DialTimeout)
		})
	case topology == "cluster" || topology == "" && query.Has("addr"):
		return buildFactory(u, redis.ParseClusterURL, redis.NewClusterClient, func(o *redis.ClusterOptions) {
			o.Dialer = files.newDialer(o.TLSConfig, o.DialTimeout)
			o.ClusterStateReloadInterval = slotReloadInterval
		})
	case topology == "":
		return buildFactory(u, redis.ParseURL, redis.NewClient, func(o *redis.Options) { o.Dialer = files.newDialer(o.TLSConfig, o.DialTimeout) })
	}
	return nil, fmt.Errorf("unknown topology %q; expected +sentinel or +cluster", topology)
}

func buildFactory[Options any, Client redis.UniversalClient](
	u *url.URL, parse func(string) (*Options, error), create func(*Options) Client, adjust func(*Options),
) (func() redis.UniversalClient, error) {
	options, err := parse(u.String())
	if err != nil {
		return nil, err
	}
	adjust(options)
	return func() redis.UniversalClient {
		optionsCopy := *options // A client modifies its options.
		return create(&optionsCopy)
	}, nil
}

// NewClient returns a new client, which dials when it is first used. It obeys
// contexts' deadlines, and sends no command twice except on Redis Cluster.
// A blocking command holds one of its pooled connections.
func (u URL) NewClient() redis.UniversalClient { return u.newClient() }

// UnmarshalText is Parse.
func (u *URL) UnmarshalText(text []byte) (err error) {
	*u, err = Parse(string(text))
	return err
}

// Reveal returns the URL with its credentials, which identifies it.
func (u URL) Reveal() string { return u.raw }

func (u URL) String() string { return u.redacted }

// GoString keeps credentials out of %#v.
func (u URL) GoString() string { return u.redacted }

// MarshalText keeps credentials out of JSON and logs.
func (u URL) MarshalText() ([]byte, error) { return []byte(u.redacted), nil }
