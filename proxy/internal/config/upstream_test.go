package config_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/config"
)

func TestParse_RejectsInvalidUpstreams(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "invalid.pem"), []byte("invalid"), 0o600))
	const secure = "servers = 'https://a.test'\n"
	for keys, expected := range map[string]string{
		"":                                       "found no servers",
		"servers = ['a.test', 'grpc://a.test']":  `servers[2]: found "grpc://a.test"; expected "http://"`,
		"servers = 'http://a.test/api'":          "requests keep their own path",
		"servers = 'http://me:hunter2@a.test'":   "a URL without credentials",
		"servers = 'a.test'\nca = 'invalid.pem'": "upstream.shop.ca",
		"servers = 'a.test'\nserver_name = 'b'":  "no server uses TLS",
		secure + "ca = 'missing.pem'":            "no such file",
		secure + "ca = 'invalid.pem'":            "holds no PEM certificate",
		secure + "client_cert = 'invalid.pem'":   `it has no "-----BEGIN" line`,
		secure + "client_key = 'invalid.pem'":    "add client_cert",
		secure + "health.path = 'healthz'":       `expected a path, such as "/healthz"`,
	} {
		_, err := config.Parse(filepath.Join(dir, "proxy.toml"), "[upstream.shop]\n"+keys)
		require.ErrorContains(t, err, expected, keys)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
