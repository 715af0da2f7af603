package limiter

import (
	"math/bits"
	"strconv"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/concurrency"
)

// maxCostClass is the greatest power of two of cost that has its own endpoints.
const maxCostClass = 64

// getMethodSegment returns the part of an endpoint's template that follows the route: the method
// and, for a cost above 1, that cost rounded down to a power of two, as in "POST:cost8".
func getMethodSegment(ex *exchange.Exchange) []byte {
	if ex.Cost <= 1 {
		return ex.Method
	}
	const separator, maxDigits = ":cost", 2
	segment := append(append(ex.AllocateInArena(len(ex.Method)+len(separator)+maxDigits), ex.Method...), separator...)
	return strconv.AppendInt(segment, 1<<(bits.Len(uint(min(ex.Cost, maxCostClass)))-1), 10)
}

// hasFixedPermits reports whether p fits into this node's share of the fixed limit. A request
// that costs more than the whole share fits while no permit is in use.
func (l *Limiter) hasFixedPermits(p *permit, limit int) bool {
	permits := l.share.GetPermits(limit)
	return permits > 0 && l.costInFlight+min(p.cost, permits) <= permits
}

// GetSaturation implements exchange.Limiter.
func (l *Limiter) GetSaturation(ex *exchange.Exchange) float64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch limit := l.getLimit(); {
	case limit > 0:
		load, permits := float64(l.costInFlight+l.waiting), l.share.GetPermits(int(limit))
		if permits == 0 {
			return 1 + load
		}
		return load / float64(permits)
	case limit == concurrency.Adaptive && len(l.regulator.Groups) > 0:
		c := l.classifier.Find(ex.Route, getMethodSegment(ex), ex.Path, ex.IsGRPC())
		return c.GetSaturation(c.queue.Len())
	}
	return 0
}
