package config

import (
	"errors"
	"math"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/tidegate/tidegate/internal/redisconn"
	"github.com/tidegate/tidegate/proxy/internal/config/decode"
)

// A Name identifies a route, gate or other table in URL paths, Redis keys and metric labels.
type Name string

// UnmarshalText validates and stores a name.
func (n *Name) UnmarshalText(text []byte) error {
	if err := decode.ValidateName(string(text)); err != nil {
		return err
	}
	*n = Name(text)
	return nil
}

// The decoder redacts these types in error messages only if they implement the interface.
var _ = []decode.SecretValue{Secret(""), SecretURL{}, RedisURL{}, redisconn.URL{}}

// A Secret is a string that is masked wherever it is formatted, logged or encoded.
type Secret string

// Reveal returns the unmasked value.
func (s Secret) Reveal() string { return string(s) }

func (s Secret) String() string { return "******" }

// GoString masks the secret under %#v.
func (s Secret) GoString() string { return s.String() }

// MarshalText masks the secret in JSON and in logs.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// A Size is a number of bytes, written with a unit: "32KiB", "10MB".
type Size int64

// UnmarshalText parses a size. Only zero may omit the unit.
func (s *Size) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	isUnitMissing := n != 0 && strings.TrimRight(string(text), "0123456789") != string(text)
	if err != nil || isUnitMissing || n > math.MaxInt64 || strings.Contains(string(text), ",") {
		return errors.New(`expected a size with a unit, such as "64KiB" or "10MB"`)
	}
	*s = Size(n)
	return nil
}

func (s Size) String() string { return humanize.IBytes(uint64(s)) }

// An Address is a host and port to listen on. An empty host means all interfaces.
type Address string

// UnmarshalText parses "host:port", ":port" or a bare port.
func (a *Address) UnmarshalText(text []byte) error {
	address := string(text)
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return errors.New(`expected a host and a port, such as "127.0.0.1:8080", "[::1]:8080" or ":8080"`)
	}
	*a = Address(address)
	return nil
}

// A URL is an absolute URL. The default scheme is http, and the default host for a
// bare port is 127.0.0.1. It is formatted without its credentials and query.
type URL struct {
	url.URL
}

// UnmarshalText parses a URL.
func (u *URL) UnmarshalText(text []byte) error {
	input := string(text)
	if _, err := strconv.ParseUint(input, 10, 16); err == nil {
		input = ":" + input
	}
	if !strings.Contains(input, "://") {
		input = "http://" + input
	}
	parsed, err := url.Parse(input)
	if err == nil && parsed.Port() != "" {
		_, err = strconv.ParseUint(parsed.Port(), 10, 16)
		if parsed.Hostname() == "" {
			parsed.Host = "127.0.0.1" + parsed.Host
		}
	}
	if err != nil || parsed.Host == "" {
		return errors.New(`expected a URL, such as "http://127.0.0.1:9000"`)
	}
	u.URL = *parsed
	return nil
}

// Unredacted returns the URL with its credentials and query, for sending requests.
func (u URL) Unredacted() string { return u.URL.String() }

func (u URL) String() string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}).String()
}

// MarshalText keeps credentials out of JSON and logs.
func (u URL) MarshalText() ([]byte, error) { return []byte(u.String()), nil }
