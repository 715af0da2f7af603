package bench

import (
	"slices"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/stretchr/testify/require"
)

const mib = 1 << 20

func getProcess(t testing.TB, pid int) *process.Process {
	t.Helper()
	p, err := process.NewProcess(int32(pid))
	require.NoError(t, err)
	return p
}

// getCPUTime returns the user and system time that a process has used.
func getCPUTime(t testing.TB, pid int) time.Duration {
	t.Helper()
	times, err := getProcess(t, pid).Times()
	require.NoError(t, err)
	return time.Duration((times.User + times.System) * float64(time.Second))
}

// getResidentMiB returns the resident set size of a process.
func getResidentMiB(t testing.TB, pid int) float64 {
	t.Helper()
	info, err := getProcess(t, pid).MemoryInfo()
	require.NoError(t, err)
	return float64(info.RSS) / mib
}

// getPercentile returns the value below which the given percentage lies.
func getPercentile[T time.Duration | float64](values []T, percent float64) T {
	sorted := slices.Sorted(slices.Values(values))
	return sorted[min(int(float64(len(sorted))*percent/100), len(sorted)-1)]
}
