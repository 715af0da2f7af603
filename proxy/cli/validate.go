package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/node"
)

type validateCommand struct {
	Config string `short:"c" placeholder:"FILE" default:"proxy.toml" help:"The configuration file."`
	Probe  bool   `help:"Also poll each gauge once, and print its value or error."`
	Pull   bool   `help:"Pull oci:// plugins into the cache, instead of using only cached ones."`
}

func (c *validateCommand) Run(env *environment, out *printer) error {
	opts := env.newNodeOptions(func() (*config.Config, error) { return config.Load(c.Config) })
	opts.IsOffline = !c.Pull
	if !c.Probe {
		if err := node.Validate(opts); err != nil {
			return err
		}
		out.printLine("%s is valid", c.Config)
		return nil
	}
	gauges, err := node.Probe(context.Background(), opts)
	if err != nil {
		return err
	}
	out.printLine("%s is valid", c.Config)
	return printProbeResults(out, gauges)
}

func printProbeResults(out *printer, gauges []node.ProbeResult) error {
	rows := [][]string{{"GAUGE", "VALUE", "NOTE"}}
	failureCount := 0
	for _, g := range gauges {
		switch {
		case !g.Stale:
			rows = append(rows, []string{g.Name, humanize.Ftoa(g.Value), g.Note})
		case g.NeedsRunningNode:
			rows = append(rows, []string{g.Name, "-", "requires a running node"})
		default:
			rows = append(rows, []string{g.Name, "failed", cmp.Or(g.Error, "the source returned no value")})
			failureCount++
		}
	}
	out.printTable(rows)
	if failureCount > 0 {
		return fmt.Errorf("%d of %d gauges could not be read", failureCount, len(gauges))
	}
	return nil
}
