package exchange

import "github.com/tidegate/tidegate/proxy/internal/platform/membudget"

// A response that fills the upstream's first read buffer makes the upstream client and the
// protocol server take larger buffers. Both sizes are in bytes.
const (
	largeWriteSize      = 7 << 10
	largeResponseMemory = 128 << 10
)

// NewMemoryVerdict returns the verdict for a request that the memory budget cannot hold.
func NewMemoryVerdict(usage membudget.Usage) Verdict {
	return Verdict{Action: Shed, Cause: Cause{
		Gate: "max_memory", Reason: "memory budget exhausted", Value: float64(usage.Used), Threshold: float64(usage.Threshold),
	}}
}

// CountResponseWrite adds size to BytesOut, and reserves the buffers of a large
// response at its first large write.
func (ex *Exchange) CountResponseWrite(size int) {
	ex.BytesOut += int64(size)
	if size >= largeWriteSize && !ex.hasLargeResponse {
		ex.hasLargeResponse = true
		ex.Memory.Grow(largeResponseMemory)
	}
}

// GetHeaderMemory returns the bytes that the exchange has allocated for its header.
func (ex *Exchange) GetHeaderMemory() int64 {
	const headerSize = 48 // Two slice headers.
	return int64(cap(ex.arena) + headerSize*(cap(ex.Headers)+cap(ex.OriginalHeaders)))
}
