// Package scenario describes services, the traffic that they get and the targets
// that overload control must meet. The limiter's simulation and the benchmarks
// over real sockets play the same scenarios. Times are in seconds.
package scenario

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// A Cost is a distribution of the work in one request, with a mean of one.
type Cost struct {
	Name string
	Draw func(*rand.Rand) float64
}

// Lognormal has a tail that is heavy from a sigma of about one.
func Lognormal(sigma float64) Cost {
	return Cost{fmt.Sprint("lognormal-", sigma), func(r *rand.Rand) float64 { return drawLognormal(r, sigma) }}
}

func drawLognormal(r *rand.Rand, sigma float64) float64 {
	return math.Exp(sigma*r.NormFloat64() - sigma*sigma/2)
}

// getP99 returns the 99th percentile of the distribution.
func (c Cost) getP99() float64 {
	r, costs := rand.New(rand.NewPCG(0, 0)), make([]float64, 2000)
	for i := range costs {
		costs[i] = c.Draw(r)
	}
	return getPercentile(costs, 99)
}

// getPercentile sorts values, and returns +Inf if there are none.
func getPercentile(values []float64, percent int) float64 {
	if len(values) == 0 {
		return math.Inf(1)
	}
	slices.Sort(values)
	return values[len(values)*percent/100]
}

// A Discipline is how a pool treats more requests than it has workers.
type Discipline string

// The disciplines.
const (
	// WorkerPool queues them without bound, first in, first out.
	WorkerPool Discipline = "pool"
	// SharedCPU runs all at once, each more slowly.
	SharedCPU Discipline = "cpu"
	// Thrashing is SharedCPU that also loses throughput: a fifth at twice its
	// workers, and half at five times.
	Thrashing Discipline = "thrashing"
)

// A Shape is a kind of service.
type Shape struct {
	Workers    int
	Latency    float64 // The mean, without a queue.
	Cost       Cost
	Discipline Discipline
}

// Standard is the service of the published tables.
var Standard = Shape{Workers: 12, Latency: 0.030, Cost: Lognormal(0.3), Discipline: WorkerPool}

// GetCapacity returns the service's maximum throughput, in requests per second.
func (s Shape) GetCapacity() float64 { return float64(s.Workers) / s.Latency }

func (s Shape) String() string {
	return fmt.Sprintf("%dx%.0fms/%s/%s", s.Workers, 1000*s.Latency, s.Cost.Name, s.Discipline)
}

// DrawShape returns the seed's service: 2 to 2,000 workers and 1 ms to 5 s, each
// order of magnitude as likely as another, up to maxCapacity requests a second.
func DrawShape(seed uint64, maxCapacity float64) (s Shape) {
	r := rand.New(rand.NewPCG(seed, 1))
	for s.Workers == 0 || s.GetCapacity() > maxCapacity {
		s.Workers, s.Latency = int(drawLogUniform(r, 2, 2001)), drawLogUniform(r, 0.001, 5)
	}
	costs := []Cost{
		Lognormal(0.05), Lognormal(0.25), Lognormal(0.5), Lognormal(1), {"exponential", (*rand.Rand).ExpFloat64},
	}
	disciplines := []Discipline{WorkerPool, WorkerPool, WorkerPool, WorkerPool, SharedCPU, Thrashing}
	s.Cost, s.Discipline = costs[seed%uint64(len(costs))], disciplines[seed%uint64(len(disciplines))]
	return s
}

func drawLogUniform(r *rand.Rand, low, high float64) float64 {
	return low * math.Pow(high/low, r.Float64())
}
