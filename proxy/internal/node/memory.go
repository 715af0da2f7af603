package node

import (
	"runtime/debug"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/source"
	"github.com/tidegate/tidegate/proxy/internal/node/lifecycle"
	"github.com/tidegate/tidegate/proxy/internal/platform/membudget"
)

// getGoMemoryLimit returns GOMEMLIMIT, or math.MaxInt64 if that is not set. The first
// call precedes any change of the runtime's limit.
var getGoMemoryLimit = sync.OnceValue(func() int64 { return debug.SetMemoryLimit(-1) })

// buildMemoryBudget divides max_memory between the Go runtime and traffic.
func buildMemoryBudget(b *builder) *membudget.Budget {
	goLimit, maxMemory := getGoMemoryLimit(), int64(b.cfg.MaxMemory)
	if maxMemory == 0 {
		cgroupLimit, machineSize := source.GetMemoryLimits()
		maxMemory = membudget.GetDefaultMaxMemory(goLimit, cgroupLimit, machineSize)
	}
	runtimeLimit, trafficCapacity := membudget.DivideMemory(maxMemory)
	memory := b.GetOrCreate("", nil, func() *membudget.Budget { return new(membudget.Budget) })
	b.OnSwap(lifecycle.PhaseConfigure, func() {
		memory.SetCapacity(trafficCapacity)
		if setLimit := b.node.opts.SetMemoryLimit; setLimit != nil {
			setLimit(min(runtimeLimit, goLimit))
		}
	})
	b.metrics.MustRegister(
		prometheus.NewGaugeFunc(
			prometheus.GaugeOpts{Name: "tidegate_memory_budget_bytes", Help: "Bytes of max_memory that traffic may use."},
			func() float64 { return float64(memory.Capacity()) }),
		prometheus.NewGaugeFunc(
			prometheus.GaugeOpts{Name: "tidegate_memory_reserved_bytes", Help: "Bytes reserved by connections, requests and bodies."},
			func() float64 { return float64(memory.Used()) }))
	return memory
}
