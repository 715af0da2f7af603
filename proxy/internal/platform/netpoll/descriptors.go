package netpoll

import (
	"math"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// openCount is the number of descriptors that connections and dials hold. It is
// global because the process's limit is.
var openCount atomic.Int64

// getDescriptorLimit returns RLIMIT_NOFILE, which the runtime has raised to the hard
// limit at start-up.
var getDescriptorLimit = sync.OnceValue(func() int64 {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return math.MaxInt32
	}
	return int64(min(limit.Cur, math.MaxInt32))
})

// getReserveSize returns how many descriptors are kept from traffic, for files,
// Redis, the admin listener and polls: 96 of 1,024, and 1,104 of 65,536.
func getReserveSize() int64 {
	limit := getDescriptorLimit()
	return min(80+limit/64, limit/2)
}

// GetFreeDescriptors returns how many more connections traffic may open. The count is
// negative once Dial has drawn on the reserve.
func GetFreeDescriptors() int64 { return getDescriptorLimit() - getReserveSize() - openCount.Load() }

// canDial reports whether a dial that has been counted leaves three quarters of the
// reserve. The other quarter is for health checks and requests that were admitted.
func canDial() bool { return GetFreeDescriptors() >= -getReserveSize()/4 }
