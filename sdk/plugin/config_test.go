package plugin_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/sdk/plugin"
)

func admitAll(*plugin.Request) plugin.Verdict { return plugin.Admit() }

// loadConfig runs read as the configuration step of a policy, and returns the configuration error.
func loadConfig(setup plugin.Setup, read func(*plugin.Config)) error {
	_, err := plugin.NewTest(func(c *plugin.Config) plugin.Policy {
		read(c)
		return plugin.Policy{Decide: admitAll}
	}, setup)
	return err
}

func TestConfig_ReturnsValuesOrFallbacks(t *testing.T) {
	readAll := func(values map[string]any) (actual []any) {
		require.NoError(t, loadConfig(plugin.Setup{Config: values}, func(c *plugin.Config) {
			actual = []any{
				c.Number("limit", 1), c.Duration("window", time.Second), c.Bool("strict", true),
				c.Text("name", "default"), c.Choice("verdict", "shed", "defer"),
			}
		}))
		return actual
	}
	assert.Equal(t, []any{1.0, time.Second, true, "default", "shed"}, readAll(nil))
	assert.Equal(t, []any{0.0, 250 * time.Millisecond, false, "", "defer"},
		readAll(map[string]any{"limit": 0, "window": "250ms", "strict": false, "name": "", "verdict": "DEFER"}))
}

func TestConfig_ReadsTablesAndLists(t *testing.T) {
	values := map[string]any{"limits": map[string]any{"pro": 9, "free": 1}, "paths": []any{"/b", "/a"}, "hosts": "single"}
	require.NoError(t, loadConfig(plugin.Setup{Config: values}, func(c *plugin.Config) {
		assert.Equal(t, []string{"free", "pro"}, c.Keys("limits"))
		assert.Equal(t, []float64{1, 9}, []float64{c.Number("limits.free", 0), c.Number("limits.pro", 0)})
		assert.Equal(t, []string{"/b", "/a"}, c.Texts("paths"))
		assert.Equal(t, []string{"single"}, c.Texts("hosts"))
		assert.Empty(t, c.Texts("absent"))
	}))
}

func TestConfig_ReportsEveryError(t *testing.T) {
	setup := plugin.Setup{
		Gauges: []string{"a", "b"},
		Config: map[string]any{"limit": "many", "window": 5, "verdict": "drop", "nested": map[string]any{"unread": 1}},
	}
	err := loadConfig(setup, func(c *plugin.Config) {
		c.Require("limit", "rate")
		c.Number("limit", 0)
		c.Duration("window", 0)
		c.Choice("verdict", "shed", "defer")
		c.Gauge("")
		c.Gauge("load")
		c.Output("share")
		c.Reject("", "is inconsistent")
	})
	for _, expected := range []string{
		"config.rate: required key is missing", "config.limit: ", "config.window: ", `config.verdict: unknown value "drop"`,
		"gauges: the plugin needs exactly one", "gauges: the plugin needs load", "publishes: the plugin needs share",
		"config: is inconsistent", "config.nested.unread: unknown key for this plugin",
	} {
		assert.ErrorContains(t, err, expected)
	}
}

func TestPolicy_RequiresItsCallbacks(t *testing.T) {
	for expected, policy := range map[string]plugin.Policy{
		"config: the policy has no Decide":                {},
		"config: the policy has TickEvery but no Observe": {Decide: admitAll, TickEvery: time.Second},
	} {
		_, err := plugin.NewTest(func(*plugin.Config) plugin.Policy { return policy }, plugin.Setup{})
		assert.EqualError(t, err, expected)
	}
}

func TestGauge_PanicsOutsideCallbacks(t *testing.T) {
	require.NoError(t, loadConfig(plugin.Setup{Gauges: []string{"load"}}, func(c *plugin.Config) {
		assert.PanicsWithValue(t, "plugin: gauges and cells have values only in callbacks", func() { c.Gauge("load").Value() })
	}))
}
