// Command plugins is the WebAssembly module with the bundled policies, one per file.
// They are also examples of the SDK. After a change, run `go generate ./plugins/bundle`.
package main

import "github.com/tidegate/tidegate/sdk/plugin"

func init() { plugin.Register(configure) }

// configure selects the policy named by the gate's "bundled" key, which the host copies into the configuration.
func configure(c *plugin.Config) plugin.Policy {
	switch c.Choice("bundled", "backpressure", "priority", "target", "deadline", "breaker") {
	case "priority":
		return priority(c)
	case "target":
		return target(c)
	case "deadline":
		return deadline(c)
	case "breaker":
		return breaker(c)
	}
	return backpressure(c)
}

func main() {}
