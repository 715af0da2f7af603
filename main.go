// Tidegate is an edge proxy that keeps overloaded services useful.
package main

import (
	_ "embed"
	"os"

	"github.com/tidegate/tidegate/proxy/cli"
)

//go:embed proxy.toml
var sampleConfig string

func main() { os.Exit(cli.Main(sampleConfig)) }
