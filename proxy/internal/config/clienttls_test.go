package config_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/proxy/internal/config"
)

func TestListClientTLSFiles_ListsEachKeyOnce(t *testing.T) {
	directory := t.TempDir()
	testkit.WriteSelfSigned(t, filepath.Join(directory, "a.pem"))
	cfg, err := config.Parse(filepath.Join(directory, "proxy.toml"), `
[registry]
ca = 'a.pem'
client_cert = 'a.pem'
[upstream.shop]
servers = 'https://a.test'
ca = 'a.pem'
[gauge.load]
source = 'json'
url = 'https://a.test'
path = 'load'
ca = 'a.pem'
[notifier.hook]
type = 'webhook'
url = 'https://a.test'
ca = 'a.pem'
`)
	require.NoError(t, err)
	var keys []string
	for _, file := range cfg.ListClientTLSFiles() {
		keys = append(keys, file.Key)
	}
	assert.ElementsMatch(t, []string{"registry.ca", "registry.client_cert", "upstream.shop.ca", "gauge.load.ca", "notifier.hook.ca"}, keys)
}
