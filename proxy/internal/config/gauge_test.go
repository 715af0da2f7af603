package config

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParse_RejectsInvalidGaugesPoolsAndAlerts(t *testing.T) {
	for text, expected := range map[string]string{
		`gauge.g = { source = "json", url = "x:1" }`:                                    `gauge.g.path: required key is missing`,
		`gauge.g = { source = "json", url = "/stats", path = "a" }`:                     `expected an http or https URL`,
		`gauge.g = { source = "json", url = "/s", path = "a", upstream = "u" }`:         `[upstream.u] is not defined`,
		`gauge.g = { source = "json", url = "x:1", path = "a", combine = "sum" }`:       `add upstream`,
		`gauge.g = { source = "json", url = "x:1", path = "a", token = "s3cret\nb" }`:   `line break`,
		`gauge.g = { source = "prometheus", url = "x:1", metric = "rate(a[1m])" }`:      `label matchers`,
		`gauge.g = { source = "text", url = "x:1", pattern = "(" }`:                     `missing closing )`,
		`gauge.g = { source = "jolokia", url = "x:1", mbean = "a:b", attribute = "c" }`: `expected a JMX object name`,
		`gauge.g = { source = "system", metric = "memroy" }`:                            `did you mean "memory"`,
		`gauge.g = { source = "header", header = "X-A" }`:                               `gauge.g.upstream: required key is missing`,
		`gauge.g = { source = "redis", url = "cluster", keys = "a" }`:                   `[cluster] is not defined`,
		`gauge.g = { source = "redis", url = "x:1", preset = "rq" }`:                    `gauge.g.queue: required key is missing`,
		`gauge.g = { source = "expr", expr = "g + 1" }`:                                 `depends on itself`,
		`gauge.g = { source = "expr", expr = "h + 1" }`:                                 `gauge "h" is not defined`,
		`pool.p = { kind = "gauges", active = "pool.p.max", max = 2 }`:                  `depends on itself`,
		`pool.p = { kind = "jetty", source = "jolokia", url = "x:1" }`:                  `expected actuator or prometheus`,
		`notifier.n = { type = "slack", url = "x:1", events = "limiter.sheding" }`:      `did you mean "limiter.shedding"`,
		`alert.a = { gauge = "g" }`:                                                     `alert.a.ladder: required key is missing`,
		`notifier.n = { type = "slack", url = "ftp://x/s3cret" }`:                       `starts with https://`,
		`notifier.n = { type = "slack", url = "x:1", events = "alerts.*" }`:             `did you mean "alert.*"`,
		`notifier.n = { type = "mail", url = "smtp://x", from = "a", to = "b@c" }`:      `notifier.n.from: found "a"`,
	} {
		_, err := Parse("proxy.toml", text)
		require.ErrorContains(t, err, expected, text)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}

func TestGauge_ResolvesTimingAndHasStableIdentity(t *testing.T) {
	const text = `
		gauge.plain = { source = "text", url = "x:1", pattern = 'a(\d)' }
		gauge.slow = { source = "prometheus", url = "x:1", metric = 'a{b=~"c"}', every = "1m" }
		gauge.fast = { source = "redis", url = "x:1", keys = "a", stale_after = "600ms" }
		gauge.sum = { source = "expr", expr = "plain + slow" }
		gauge.own = { source = "expr", expr = "slow", stale_after = "1s" }`
	cfg, err := Parse("proxy.toml", text)
	require.NoError(t, err)
	reparsed, err := Parse("proxy.toml", text)
	require.NoError(t, err)
	for name, expected := range map[string]time.Duration{
		"plain": 30 * time.Second, "slow": 3 * time.Minute, "fast": 600 * time.Millisecond, "sum": 3 * time.Minute, "own": time.Second,
	} {
		assert.Equal(t, expected, cfg.StaleAfter(name), name)
		assert.Equal(t, cfg.Gauges[name].Identity(), reparsed.Gauges[name].Identity(), name)
	}
	assert.Equal(t, Polling{Interval: 200 * time.Millisecond, Timeout: 300 * time.Millisecond}, cfg.Gauges["fast"].Polling)
}

func TestGauge_InheritsPropertiesOfInputs(t *testing.T) {
	const chainLength = 2000
	var text strings.Builder
	text.WriteString(`
		gauge.g0 = { source = "system", metric = "cpu", every = "1m" }
		gauge.pushed.source = "push"
		gauge.mixed = { source = "expr", expr = "g0 + pushed" }
		gauge.rate = { source = "expr", expr = "g0", transform = "rate" }`)
	for i := range chainLength {
		fmt.Fprintf(&text, "\ngauge.g%d = { source = 'expr', expr = 'g%d + 1' }", i+1, i)
	}
	cfg, err := Parse("proxy.toml", text.String())
	require.NoError(t, err)
	last := fmt.Sprint("g", chainLength)
	assert.Equal(t, 3*time.Minute, cfg.StaleAfter(last))
	assert.True(t, cfg.CanProbe(last))
	assert.False(t, cfg.CanProbe("mixed"))
	assert.False(t, cfg.CanProbe("rate"), "a rate needs two samples")
}

func TestIsRouteGauge_MatchesOnlyBuiltInNames(t *testing.T) {
	assert.True(t, IsRouteGauge(RouteGaugeName("shop.example.com", RouteLatency)))
	for _, name := range []string{"route.shop.backlog", "route.rate", "shop.route.rate"} {
		assert.False(t, IsRouteGauge(name), name)
	}
}

func TestExpr_ResolvesHyphenatedGaugeNames(t *testing.T) {
	cfg, err := Parse("proxy.toml", `
		cluster = { redis = "redis://x", name = "c" }
		upstream.my-shop.servers = "x:1"
		queue.slow-jobs = {}
		gate.p = { type = "plugin", wasm = "p.wasm", publishes = "own-load" }
		route = [{ host = "shop.example.com", path = "/api", upstream = "my-shop" }]
		gauge.g = { source = "expr", expr = "upstream.my-shop.waiting-queue.slow-jobs.backlog-own-load-route.shop.example.com-api.rate" }
		pool.p = { kind = "gauges", active = "upstream.my-shop.inflight", max = 10 }`)
	require.NoError(t, err)
	assert.Equal(t, []string{"upstream.my-shop.waiting", "queue.slow-jobs.backlog", "own-load", "route.shop.example.com-api.rate"}, cfg.Gauges["g"].Expr.Inputs)
	assert.Equal(t, []string{"upstream.my-shop.inflight"}, cfg.Pools["p"].Active.Inputs)
}
