package host

import (
	"time"

	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// measurementInterval is how often the usage of a large memory is measured while it serves requests.
const measurementInterval = 250 * time.Millisecond

// A UsageSample is the latest measurement of a Memory's usage. The zero value is stale.
type UsageSample struct {
	Bytes int64

	size      uint32
	expiresAt monotime.Instant
}

// IsStale reports whether m's usage may have changed since the sample was taken.
func (s *UsageSample) IsStale(m *Memory) bool {
	return m.Size() != s.size || s.size > minMeasuredSize && monotime.Now() >= s.expiresAt
}

// SampleUsage returns a sample of MeasureUsage.
func (m *Memory) SampleUsage() UsageSample {
	return UsageSample{Bytes: m.MeasureUsage(), size: m.Size(), expiresAt: monotime.Now().Add(measurementInterval)}
}
