package bench

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/tidegate/tidegate/internal/testkit/scenario"
)

var (
	overloadSeed = flag.Uint64("overload.seed", 1, "the seed of each scenario, or of the first shape")
	shapeCount   = flag.Uint64("overload.shapes", 0, "play each family on this many random shapes instead of the standard one")
)

// maxShapeCapacity keeps ten times a shape's capacity within what the load
// generator can send, in requests per second.
const maxShapeCapacity = 500

// BenchmarkOverload plays the scenario families over sockets, and reports their
// metrics. A missed target does not fail it.
func BenchmarkOverload(b *testing.B) {
	trials := slices.Concat(listFamilyTrials("healthy", scenario.Healthy), listFamilyTrials("incident", scenario.Incidents))
	if *shapeCount == 0 {
		trials = slices.Concat(trials, listHealthyVariants(), listIncidentVariants(), listPeerTrials())
	}
	trials = slices.DeleteFunc(trials, func(tr *trial) bool { return !isSelected(b, tr.name) })
	playTrials(b, trials)
	for _, tr := range trials {
		runReport(b, tr.name, tr.report, tr)
	}
	plotOverload(b, trials)
}

func listFamilyTrials(group string, families []scenario.Family) (trials []*trial) {
	for _, f := range families {
		if *shapeCount == 0 {
			trials = append(trials, newTrial(group+"/"+f.Name, f.Build(scenario.Standard, *overloadSeed)))
		}
		for i := range *shapeCount {
			seed := *overloadSeed + i
			shape := scenario.DrawShape(seed, maxShapeCapacity)
			trials = append(trials, newTrial(fmt.Sprintf("%s/%s/seed=%d/%s", group, f.Name, seed, shape), f.Build(shape, seed)))
		}
	}
	return trials
}

func listPeerTrials() (trials []*trial) {
	for _, name := range []string{"3x", "10x", "workers-fall", "workers-triple", "critical", "small-tenants"} {
		s := buildScenario(name, scenario.Standard)
		haproxy, nginx := newTrial("haproxy/"+name, s), newTrial("nginx/"+name, s)
		haproxy.deploy = deployHAProxy
		nginx.deploy, nginx.runsAlone = deployNginx, true
		trials = append(trials, haproxy, nginx)
	}
	return trials
}
