// Command loop is a plugin whose Decide function never returns.
package main

import "github.com/tidegate/tidegate/sdk/plugin"

var iterationCount int

func init() {
	plugin.Register(func(*plugin.Config) plugin.Policy {
		return plugin.Policy{Decide: func(*plugin.Request) plugin.Verdict {
			for {
				iterationCount++
			}
		}}
	})
}

func main() {}
