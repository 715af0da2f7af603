package limiter

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/quota"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/concurrency"
)

func newExchangeWithCost(path string, cost int) *exchange.Exchange {
	ex := newExchange(path)
	ex.Cost = cost
	return ex
}

func TestFixedLimit_CountsCostWithoutStarvingExpensiveRequest(t *testing.T) {
	runWithLimiter(t, 10, func(t *testing.T, l *Limiter) {
		var requests []*testRequest
		for _, cost := range []int{6, 5, 1, 1000} {
			requests = append(requests, startRequest(l, newExchangeWithCost("/", cost)))
		}
		require.Equal(t, []string{"admit", "wait", "wait", "wait"}, getStates(requests...))
		assert.InDelta(t, 0.9, l.GetSaturation(newExchange("/")), 1e-9)
		assert.Equal(t, 6, l.GetFixedPool().TakeUsage().InUse)

		requests[0].Finish()
		require.Equal(t, []string{"admit", "admit", "wait"}, getStates(requests[1:]...))
		l.GetFixedPool().SetShare(quota.Share{Permits: 7, Limit: 10, Nodes: 2})
		requests[1].Finish()
		requests[2].Finish()
		require.Equal(t, []string{"admit", "wait"}, getStates(requests[3], startRequest(l, newExchange("/"))))
	})
}

func TestAdaptiveLimit_SeparatesEndpointsByCost(t *testing.T) {
	runWithLimiter(t, concurrency.Adaptive, func(t *testing.T, l *Limiter) {
		for _, cost := range []int{0, 1, 8, 15, 1000} {
			startRequest(l, newExchangeWithCost("/graphql", cost)).Finish()
		}
		requestCounts := map[string]int64{}
		for _, e := range l.Status().Endpoints {
			requestCounts[e.Name] = e.Requests
		}
		assert.Equal(t, map[string]int64{"shop GET /graphql": 2, "shop GET:cost8 /graphql": 2, "shop GET:cost64 /graphql": 1}, requestCounts)
	})
}

func TestGetSaturation_IsPerEndpoint(t *testing.T) {
	runWithLimiter(t, concurrency.Adaptive, func(t *testing.T, l *Limiter) {
		assert.Zero(t, l.GetSaturation(newExchange("/hang")))
		stallEndpoint(t, l)
		hanging := newExchange("/hang")
		assert.GreaterOrEqual(t, l.GetSaturation(hanging), 1.0)
		assert.Zero(t, l.GetSaturation(newExchange("/fast")))
		assert.Zero(t, testing.AllocsPerRun(10, func() { l.GetSaturation(hanging) }))
	})
}
