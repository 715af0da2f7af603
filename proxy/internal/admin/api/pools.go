package api

import (
	"github.com/tidegate/tidegate/proxy/internal/monitoring/alert"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/threadpool"
)

// A WatchedPool is a thread pool and its alert, which is nil if the pool has no ladder.
type WatchedPool struct {
	Pool  *threadpool.Pool
	Alert *alert.Alert
}

// PoolStatus is an item of GET /api/v1/pools.
type PoolStatus struct {
	threadpool.Status
	Ladder []float64 `json:"ladder,omitempty"`
	Rung   *float64  `json:"rung,omitempty"` // While the pool's alert is raised.
}

// RegisterPools adds the list of pools.
func (a *API) RegisterPools(pools []WatchedPool) {
	a.RegisterList("pools", pools, func(p WatchedPool) PoolStatus {
		s := PoolStatus{Status: p.Pool.Status()}
		if p.Alert != nil {
			alertStatus := p.Alert.Status()
			s.Ladder, s.Rung = alertStatus.Ladder, alertStatus.Rung
		}
		return s
	})
}
