package config_test

import (
	"encoding/json"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/platform/concurrency"
)

func TestUpstreamLimit_ParsesFromTOMLAndJSON(t *testing.T) {
	for input, expected := range map[string]concurrency.Limit{
		`50`: 50, `50.0`: 50, `"50"`: 50, `"Adaptive"`: concurrency.Adaptive, `"off"`: concurrency.Off, `0`: 0, `-1`: 0, `2.5`: 0, `"auto"`: 0,
	} {
		var fromJSON concurrency.Limit
		jsonErr := json.Unmarshal([]byte(input), &fromJSON)
		cfg, err := config.Parse("proxy.toml", "[upstream.shop]\nservers = ['localhost:1']\nlimit = "+input)
		if expected == 0 {
			assert.ErrorContains(t, err, "or an integer from 1", input)
			assert.Error(t, jsonErr, input)
		} else if assert.NoError(t, err, input) {
			assert.Equal(t, []concurrency.Limit{expected, expected}, []concurrency.Limit{cfg.Upstreams["shop"].Limit, fromJSON}, input)
		}
	}
}

func TestRouteLimit_ParsesKeywordsAndNumbers(t *testing.T) {
	parseRoute := func(keys string) (*config.Config, error) {
		return config.Parse("proxy.toml", "upstream.shop.servers = ['localhost:1']\n[[route]]\n"+keys)
	}
	for input, expected := range map[string]config.Bulkhead{
		``: config.RouteLimitOn, `limit = "On"`: config.RouteLimitOn, `limit = "off"`: config.RouteLimitOff,
		`limit = 8`: 8, `limit = "8"`: 8, `limit = 1_000_000`: concurrency.MaxLimit,
	} {
		cfg, err := parseRoute("upstream = 'shop'\n" + input)
		require.NoError(t, err, input)
		assert.Equal(t, expected, cfg.Routes[0].Limit, input)
	}
	for _, input := range []string{`0`, `-1`, `2.5`, `1_000_001`, `"adaptive"`, `"shadow"`} {
		_, err := parseRoute("upstream = 'shop'\nlimit = " + input)
		assert.ErrorContains(t, err, `expected "on", "off" or an integer from 1 to 1000000`, input)
	}
	_, err := parseRoute("respond = 200\nlimit = 8")
	require.ErrorContains(t, err, "found 8, but the route has no upstream")
	_, err = parseRoute("respond = 200\nlimit = 'off'")
	assert.NoError(t, err)
}

func TestQuota_ParsesCountsAndPeriods(t *testing.T) {
	for input, perSecond := range map[string]float64{
		"1000/s": 1000, "120 / Minute": 2, "60/10m": 0.1, "36/2 hours": 0.005, "864/day": 0.01, "5/100ms": 50, "0.5/s": 0.5,
		"1000": 0, "0/s": 0, "-1/s": 0, "1/0s": 0, "NaN/s": 0, "1/fortnight": 0, "1/5": 0,
	} {
		var q config.Quota
		if err := q.UnmarshalText([]byte(input)); perSecond == 0 {
			assert.Error(t, err, input)
		} else if assert.NoError(t, err, input) {
			assert.InEpsilon(t, perSecond, q.PerSecond(), 1e-9, input)
		}
	}
}

func FuzzQuota(f *testing.F) {
	f.Add("50/10m")
	f.Fuzz(func(t *testing.T, text string) {
		if q := new(config.Quota); q.UnmarshalText([]byte(text)) == nil {
			require.True(t, q.PerSecond() > 0 && !math.IsInf(q.PerSecond(), 0))
		}
	})
}

func TestRate_PerClientAddressRequiresTrustedProxies(t *testing.T) {
	parse := func(listener, route string) error {
		_, err := config.Parse("proxy.toml", "gate.quota = {type = 'rate', rate = '1/s', per = 'tenant'}\n"+
			"[[listener]]\naddress = ':8080'\n"+listener+"\n[[route]]\nrespond = 200\ngates = ['quota']\n"+route)
		return err
	}
	assert.ErrorContains(t, parse("", ""), "set trusted_proxies")
	assert.NoError(t, parse("trusted_proxies = []", ""))
	assert.NoError(t, parse("", "tenant = 'header:X-Key'"))
}
