package plugin_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/sdk/plugin"
)

func startPolicy(t *testing.T, setup plugin.Setup, configure func(*plugin.Config) plugin.Policy) *plugin.Test {
	t.Helper()
	gate, err := plugin.NewTest(configure, setup)
	require.NoError(t, err)
	return gate
}

func startDecider(t *testing.T, decide func(*plugin.Request) plugin.Verdict) *plugin.Test {
	t.Helper()
	return startPolicy(t, plugin.Setup{}, func(*plugin.Config) plugin.Policy { return plugin.Policy{Decide: decide} })
}

func TestRequest_ReturnsItsParts(t *testing.T) {
	var actual []any
	gate := startDecider(t, func(r *plugin.Request) plugin.Verdict {
		actual = []any{
			r.Method(), r.Path(), r.RawPath(), r.Query(), r.Host(), r.Scheme(), r.Client(), r.Tenant(), r.Route(),
			r.Priority(), r.Field("x-plan"), r.Has("X-EMPTY"),
		}
		return plugin.Admit()
	})
	gate.Decide(&plugin.TestRequest{
		Method: "PUT", Path: "/a", Query: "b=c", Host: "shop.test", Client: "192.0.2.1", Tenant: "acme", Route: "api",
		Priority: plugin.Low, Fields: map[string]string{"X-Plan": "pro", "X-Empty": ""},
	})
	assert.Equal(t, []any{"PUT", "/a", "/a", "b=c", "shop.test", "http", "192.0.2.1", "acme", "api", plugin.Low, "pro", true}, actual)
	gate.Decide(&plugin.TestRequest{})
	assert.Equal(t, []any{"GET", "/", "/", "", "", "http", "", "", "", plugin.Normal, "", false}, actual)
}

func TestRequest_EditsTakeEffectAfterDecide(t *testing.T) {
	gate := startDecider(t, func(r *plugin.Request) plugin.Verdict {
		r.SetField("X-Plan", "free")
		r.RemoveField("x-debug")
		r.SetTenant("edited")
		r.SetPriority(plugin.Critical)
		assert.Equal(t, []any{"pro", true, "acme", plugin.Normal}, []any{r.Field("X-Plan"), r.Has("X-Debug"), r.Tenant(), r.Priority()})
		return plugin.Admit()
	})
	headers := map[string]string{"x-plan": "pro", "X-Debug": "1"}
	request := &plugin.TestRequest{Tenant: "acme", Fields: headers}
	gate.Decide(request)
	assert.Equal(t, map[string]string{"X-Plan": "free"}, request.Fields)
	assert.Equal(t, "edited", request.Tenant)
	assert.Equal(t, plugin.Critical, request.Priority)
	assert.Len(t, headers, 2, "the caller's map is not modified")
}

func TestRequest_RefusalHeadersApplyOnlyToRefusals(t *testing.T) {
	for verdict, expected := range map[plugin.Verdict]map[string]string{
		plugin.Admit():   {},
		plugin.Shed(""):  {"X-Why": "busy"},
		plugin.Defer(""): {"X-Why": "busy"},
	} {
		request := &plugin.TestRequest{}
		startDecider(t, func(r *plugin.Request) plugin.Verdict {
			r.AddRefusalField("X-Why", "busy")
			return verdict
		}).Decide(request)
		assert.Equal(t, expected, request.RefusalFields)
	}
}

func TestRequest_RandomIsUniformAndRepeatable(t *testing.T) {
	const drawCount = 4000
	countByQuartile := func() (counts [4]int) {
		gate := startDecider(t, func(r *plugin.Request) plugin.Verdict {
			counts[int(4*r.Random())]++
			return plugin.Admit()
		})
		for range drawCount {
			gate.Decide(&plugin.TestRequest{})
		}
		return counts
	}
	counts := countByQuartile()
	for _, count := range counts {
		assert.InEpsilon(t, drawCount/4, count, 0.1)
	}
	assert.Equal(t, counts, countByQuartile())
}

func TestFinish_ReceivesOutcomeAndNoteOfEachRequest(t *testing.T) {
	var outcomes []plugin.Outcome
	gate := startPolicy(t, plugin.Setup{}, func(*plugin.Config) plugin.Policy {
		return plugin.Policy{
			Decide: func(r *plugin.Request) plugin.Verdict {
				r.SetNote(uint64(len(r.Path())))
				return plugin.Admit()
			},
			Finish: func(_ *plugin.Request, outcome plugin.Outcome) { outcomes = append(outcomes, outcome) },
		}
	})
	first, second := &plugin.TestRequest{Path: "/a"}, &plugin.TestRequest{Path: "/abc"}
	gate.Decide(first)
	gate.Decide(second)
	gate.Finish(first, plugin.Outcome{Status: 502, Latency: time.Second, Failed: true})
	gate.Finish(second, plugin.Outcome{Status: 503})
	assert.Equal(t, []plugin.Outcome{
		{Status: 502, Latency: time.Second, Reached: true, Failed: true, Note: 2},
		{Status: 503, Note: 4},
	}, outcomes)
}

func TestObserve_RunsAtStartOnSamplesAndOnTicks(t *testing.T) {
	var calls []string
	gate := startPolicy(t, plugin.Setup{Gauges: []string{"other", "load"}}, func(c *plugin.Config) plugin.Policy {
		load := c.Gauges()[1]
		var startedAt time.Duration
		return plugin.Policy{Decide: admitAll, TickEvery: time.Second, Observe: func(change *plugin.Change) plugin.Verdict {
			if len(calls) == 0 {
				startedAt = change.Now()
			}
			calls = append(calls, fmt.Sprintf("%v tick=%t load=%t stale=%t", change.Now()-startedAt, change.IsTick(), change.Of(load), load.Stale()))
			return plugin.Shed(fmt.Sprint("load is ", load.Value()))
		}}
	})
	gate.Set("load", 7)
	assert.Equal(t, "load is 7", gate.Closed.Reason())
	gate.Advance(2500 * time.Millisecond)
	gate.Set("other", 1)
	gate.Set("load", math.NaN())
	assert.Equal(t, []string{
		"0s tick=false load=false stale=true",
		"0s tick=false load=true stale=false",
		"1s tick=true load=false stale=false",
		"2s tick=true load=false stale=false",
		"2.5s tick=false load=false stale=false",
		"2.5s tick=false load=true stale=true",
	}, calls)
}

func TestChange_PublishPanicsOutsideTicks(t *testing.T) {
	assert.PanicsWithValue(t, "plugin: only a tick may publish", func() {
		startPolicy(t, plugin.Setup{Publishes: []string{"share"}}, func(c *plugin.Config) plugin.Policy {
			output := c.Output("")
			return plugin.Policy{Decide: admitAll, Observe: func(change *plugin.Change) plugin.Verdict {
				change.Publish(output, 1)
				return plugin.Admit()
			}}
		})
	})
}

func TestShared_EntriesExpireAfterTheirFirstTTL(t *testing.T) {
	var shared plugin.Shared
	gate := startPolicy(t, plugin.Setup{}, func(c *plugin.Config) plugin.Policy {
		shared = c.Shared()
		return plugin.Policy{Decide: admitAll}
	})
	hasValue := func(key string) bool {
		_, found := shared.Get(key)
		return found
	}
	require.True(t, shared.Set("temporary", "a", time.Second))
	require.True(t, shared.Set("permanent", "b", 0))
	shared.Add("counter", 2, time.Second)

	gate.Advance(time.Second - 1)
	assert.EqualValues(t, 5, shared.Add("counter", 3, time.Hour))
	assert.True(t, hasValue("temporary"))

	gate.Advance(1)
	assert.Zero(t, shared.Count("counter"))
	assert.False(t, hasValue("temporary"))
	value, _ := shared.Get("permanent")
	assert.Equal(t, "b", value)
	shared.Delete("permanent")
	assert.False(t, hasValue("permanent"))
}

func TestMetricsAndLogs_AreCollected(t *testing.T) {
	gate := startPolicy(t, plugin.Setup{}, func(c *plugin.Config) plugin.Policy {
		metrics, log := []plugin.Metric{c.Counter("counter"), c.Level("level"), c.Summary("summary")}, c.Log()
		return plugin.Policy{Decide: func(r *plugin.Request) plugin.Verdict {
			for _, metric := range metrics {
				metric.Record(3)
			}
			log.Info(r.Path())
			return plugin.Admit()
		}}
	})
	gate.Decide(&plugin.TestRequest{Path: "/a"})
	gate.Decide(&plugin.TestRequest{Path: "/b"})
	assert.Equal(t, map[string]float64{"counter": 6, "level": 3, "summary": 6}, gate.Metrics)
	assert.Equal(t, []string{"/a", "/b"}, gate.Logs)
}
