package plugin_test

import (
	"fmt"
	"log"
	"time"

	"github.com/tidegate/tidegate/sdk/plugin"
)

// This policy sheds requests below high priority while a gauge exceeds a limit. A plugin
// passes configure to Register from an init function; here NewTest runs it instead.
func Example() {
	configure := func(c *plugin.Config) plugin.Policy {
		backlog, limit := c.Gauge("backlog"), c.Number("limit", 100)
		return plugin.Policy{Decide: func(r *plugin.Request) plugin.Verdict {
			if backlog.Value() > limit && r.Priority() < plugin.High {
				return plugin.Shed("busy").Because(backlog, limit)
			}
			return plugin.Admit()
		}}
	}

	gate, err := plugin.NewTest(configure, plugin.Setup{Gauges: []string{"backlog"}, Config: map[string]any{"limit": 10}})
	if err != nil {
		log.Fatal(err)
	}
	gate.Set("backlog", 11)
	fmt.Println("normal priority shed:", gate.Decide(&plugin.TestRequest{}).Action() == plugin.Refused)
	fmt.Println("high priority shed:", gate.Decide(&plugin.TestRequest{Priority: plugin.High}).Action() == plugin.Refused)
	// Output:
	// normal priority shed: true
	// high priority shed: false
}

// Invalid values and unknown keys make the configuration fail to load.
func ExampleConfig_Reject() {
	configure := func(c *plugin.Config) plugin.Policy {
		if share := c.Number("share", 0.5); share > 1 {
			c.Reject("share", fmt.Sprintf("is %v, expected at most 1", share))
		}
		return plugin.Policy{Decide: func(*plugin.Request) plugin.Verdict { return plugin.Admit() }}
	}

	_, err := plugin.NewTest(configure, plugin.Setup{Config: map[string]any{"share": 2, "shrae": 1}})
	fmt.Println(err)
	// Output:
	// config.share: is 2, expected at most 1
	// config.shrae: unknown key for this plugin
}

// A counter with a time to live is a fixed-window rate limit.
func ExampleShared_Add() {
	configure := func(c *plugin.Config) plugin.Policy {
		counts := c.Shared()
		return plugin.Policy{Decide: func(r *plugin.Request) plugin.Verdict {
			if counts.Add(r.Tenant(), 1, time.Minute) > 2 {
				return plugin.Shed("quota exceeded").WithStatus(429).WithRetryAfter(time.Minute)
			}
			return plugin.Admit()
		}}
	}

	gate, err := plugin.NewTest(configure, plugin.Setup{})
	if err != nil {
		log.Fatal(err)
	}
	for range 4 {
		if v := gate.Decide(&plugin.TestRequest{Tenant: "acme"}); v.Action() == plugin.Admitted {
			fmt.Println("admitted")
		} else {
			fmt.Println(v.Status(), v.Reason())
		}
		gate.Advance(20 * time.Second)
	}
	// Output:
	// admitted
	// admitted
	// 429 quota exceeded
	// admitted
}

// A cell holds state between requests. Here it adds hysteresis: the gate closes at 100 and reopens at 50.
func ExampleCell() {
	configure := func(c *plugin.Config) plugin.Policy {
		backlog, isClosed := c.Gauge("backlog"), c.Cell("closed")
		decide := func(*plugin.Request) plugin.Verdict {
			if isClosed.Get() == 1 {
				return plugin.Shed("draining")
			}
			return plugin.Admit()
		}
		observe := func(change *plugin.Change) plugin.Verdict {
			switch {
			case backlog.Value() >= 100:
				change.Set(isClosed, 1)
			case backlog.Value() <= 50 || backlog.Stale():
				change.Set(isClosed, 0)
			}
			return decide(nil)
		}
		return plugin.Policy{Decide: decide, Observe: observe}
	}

	gate, err := plugin.NewTest(configure, plugin.Setup{Gauges: []string{"backlog"}})
	if err != nil {
		log.Fatal(err)
	}
	for _, backlog := range []float64{75, 100, 75, 50} {
		gate.Set("backlog", backlog)
		fmt.Println(backlog, "shed:", gate.Decide(&plugin.TestRequest{}).Action() == plugin.Refused)
	}
	// Output:
	// 75 shed: false
	// 100 shed: true
	// 75 shed: true
	// 50 shed: false
}

// Finish counts upstream failures, and each tick publishes the count as a gauge that other gates can use.
func ExampleChange_Publish() {
	configure := func(c *plugin.Config) plugin.Policy {
		counts, output := c.Shared(), c.Output("failures_per_second")
		return plugin.Policy{
			Decide: func(*plugin.Request) plugin.Verdict { return plugin.Admit() },
			Finish: func(_ *plugin.Request, outcome plugin.Outcome) {
				if outcome.Failed {
					counts.Add("failures", 1, 0)
				}
			},
			TickEvery: time.Second,
			Observe: func(change *plugin.Change) plugin.Verdict {
				if change.IsTick() {
					failures := counts.Count("failures")
					counts.Add("failures", -failures, 0)
					change.Publish(output, float64(failures))
				}
				return plugin.Admit()
			},
		}
	}

	gate, err := plugin.NewTest(configure, plugin.Setup{Publishes: []string{"failures_per_second"}})
	if err != nil {
		log.Fatal(err)
	}
	request := &plugin.TestRequest{}
	gate.Decide(request)
	gate.Finish(request, plugin.Outcome{Status: 502, Failed: true})
	for range 2 {
		gate.Advance(time.Second)
		fmt.Println(gate.Published["failures_per_second"])
	}
	// Output:
	// 1
	// 0
}

// A policy can classify a request for later gates and the limiter, and edit the headers that the upstream receives.
func ExampleRequest_SetPriority() {
	configure := func(*plugin.Config) plugin.Policy {
		return plugin.Policy{Decide: func(r *plugin.Request) plugin.Verdict {
			if r.Method() == "POST" && r.Path() == "/checkout" {
				r.SetPriority(plugin.High)
				r.SetField("X-Class", "checkout")
			}
			return plugin.Admit()
		}}
	}

	gate, err := plugin.NewTest(configure, plugin.Setup{})
	if err != nil {
		log.Fatal(err)
	}
	request := &plugin.TestRequest{Method: "POST", Path: "/checkout"}
	gate.Decide(request)
	fmt.Println(request.Priority == plugin.High, request.Fields)
	// Output: true map[X-Class:checkout]
}
