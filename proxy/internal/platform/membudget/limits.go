package membudget

import "math"

// Memory that a process uses without traffic, in bytes.
const (
	executableMemory = 24 << 20 // Resident pages of the binary, which the runtime does not count.
	baselineMemory   = 16 << 20 // The idle heap.
)

// GetDefaultMaxMemory returns the lesser of goLimit (GOMEMLIMIT) and 90% of cgroupLimit,
// which also counts socket buffers. If neither is set, it returns half of machineSize.
// All values are in bytes, and an unset limit is math.MaxInt64.
func GetDefaultMaxMemory(goLimit, cgroupLimit, machineSize int64) int64 {
	if goLimit == math.MaxInt64 && cgroupLimit >= machineSize {
		return machineSize / 2
	}
	return min(goLimit, cgroupLimit/10*9)
}

// DivideMemory returns the garbage collector's soft limit and the capacity of the traffic
// budget. A quarter of the heap is left for garbage, and a tenth of maxMemory for exceeding
// the soft limit in a burst. The lower bounds keep a very small container serving.
func DivideMemory(maxMemory int64) (runtimeLimit, trafficCapacity int64) {
	runtimeLimit = max(maxMemory/10*9-executableMemory, maxMemory/2)
	return runtimeLimit, max((runtimeLimit-baselineMemory)/4*3, maxMemory/8)
}
