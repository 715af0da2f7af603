package config_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/config"
)

func parseSplitRoute(keys string) (*config.Config, error) {
	return config.Parse("proxy.toml", "upstream.shop.servers = ['localhost:1']\nupstream.canary.servers = ['localhost:2']\n[[route]]\n"+keys)
}

func TestSplit_IsStickyOnlyWithTenantKey(t *testing.T) {
	for keys, expected := range map[string]bool{"limit = 2": false, "tenant = 'client'": true, "tenant = 'header:X-User'": true} {
		cfg, err := parseSplitRoute("split = { shop = 95, canary = 0 }\n" + keys)
		require.NoError(t, err, keys)
		assert.Equal(t, map[string]int{"shop": 95, "canary": 0}, cfg.Routes[0].GetUpstreamWeights())
		assert.Equal(t, expected, cfg.Routes[0].IsSplitSticky, keys)
	}
}

func TestSplit_RejectsInvalidKeys(t *testing.T) {
	for keys, expected := range map[string]string{
		"split = { shop = 0 }":                    "found no weight above 0",
		"split = {}":                              "found no weight above 0",
		"split = { shop = -1, canary = 1 }":       "split.shop: found -1; expected a weight from 0 to 1000000",
		"split = { shop = 'half' }":               `split.shop: found "half"`,
		"split = { shpo = 1 }":                    `[upstream.shpo] is not defined (did you mean "shop"?)`,
		"split = { shop = 1 }\nupstream = 'shop'": "cannot be combined with upstream",
		"split = { shop = 1 }\nrespond = 200":     "cannot be combined with upstream, split or queue",
	} {
		_, err := parseSplitRoute(keys)
		assert.ErrorContains(t, err, expected, keys)
	}
}
