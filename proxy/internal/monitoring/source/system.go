package source

import (
	"context"
	"errors"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/disk"
	"github.com/shirou/gopsutil/v4/mem"

	"github.com/tidegate/tidegate/proxy/internal/config"
)

// cpuBaseline is the interval over which the first CPU sample is measured.
const cpuBaseline = 100 * time.Millisecond

// A systemReader reads one metric of this machine or of the process's control
// groups, whichever is closest to its limit.
type systemReader struct {
	metric, path string
	gaugeCount   int // The number of gauges that share the metric.
	cgroups      cgroups
	cpu          []cpuUsage // As of the previous read.
	isReading    atomic.Bool
}

func newSystemReader(gauges []*config.Gauge) *systemReader {
	return &systemReader{metric: gauges[0].Metric, path: gauges[0].Path, gaugeCount: len(gauges), cgroups: cgroups{os.DirFS("/")}}
}

func (r *systemReader) Close() {}

// Read abandons a system call that outlasts ctx, as one on an unreachable network disk
// may, and starts no other until that call has returned.
func (r *systemReader) Read(ctx context.Context) []Sample {
	if r.isReading.Swap(true) {
		return newFailedSamples(r.gaugeCount, errors.New("the previous read is still blocked in a system call"))
	}
	done := make(chan Sample, 1)
	go func() {
		s := newSample(r.readMetric())
		r.isReading.Store(false)
		done <- s
	}()
	select {
	case s := <-done:
		return slices.Repeat([]Sample{s}, r.gaugeCount)
	case <-ctx.Done():
		return newFailedSamples(r.gaugeCount, context.Cause(ctx))
	}
}

func (r *systemReader) readMetric() (float64, error) {
	switch r.metric {
	case "cpu":
		return r.readCPUPercent()
	case "memory", "memory_free":
		return r.readMemory()
	}
	usage, err := disk.Usage(r.path)
	if err != nil {
		return 0, &os.PathError{Op: "measure", Path: r.path, Err: err}
	}
	if r.metric == "disk_free" {
		return float64(usage.Free), nil
	}
	return usage.UsedPercent, nil
}

func (r *systemReader) readMemory() (float64, error) {
	machine, err := mem.VirtualMemory()
	if err != nil {
		return 0, err
	}
	free := float64(machine.Available)
	percent := 100 * (1 - free/float64(machine.Total))
	for _, group := range r.cgroups.readMemoryQuotas() {
		percent, free = max(percent, 100*group.used/group.limit), min(free, max(group.limit-group.used, 0))
	}
	if r.metric == "memory_free" {
		return free, nil
	}
	return percent, nil
}

// A cpuUsage holds cumulative CPU seconds: those used and those available.
type cpuUsage struct {
	used, available float64
	cores           float64 // Of a cgroup quota, which adds that many available seconds per second.
	at              time.Time
}

// readCPUPercent returns the highest utilization, among the machine and the control groups, since the previous call.
func (r *systemReader) readCPUPercent() (percent float64, err error) {
	before := r.cpu
	r.cpu, err = r.readCPUUsage()
	if err == nil && (len(before) != len(r.cpu) || r.cpu[0].available == before[0].available) {
		time.Sleep(cpuBaseline)
		before = r.cpu
		r.cpu, err = r.readCPUUsage()
	}
	if err != nil {
		return 0, err
	}
	for i := range min(len(before), len(r.cpu)) {
		percent = max(percent, r.cpu[i].getPercentSince(before[i]))
	}
	return percent, nil
}

func (u cpuUsage) getPercentSince(before cpuUsage) float64 {
	available := u.available - before.available + u.cores*u.at.Sub(before.at).Seconds()
	return min(100*(u.used-before.used)/available, 100)
}

// readCPUUsage returns the machine's usage, followed by that of each control group.
func (r *systemReader) readCPUUsage() ([]cpuUsage, error) {
	times, err := cpu.Times(false)
	if err != nil {
		return nil, err
	}
	if len(times) == 0 {
		return nil, errors.New("the system reports no CPU times")
	}
	t, now := times[0], time.Now()
	used := t.User + t.Nice + t.System + t.Irq + t.Softirq + t.Steal
	uses := []cpuUsage{{used: used, available: used + t.Idle + t.Iowait}}
	for _, group := range r.cgroups.readCPUQuotas() {
		uses = append(uses, cpuUsage{used: group.used, cores: min(group.limit, float64(runtime.NumCPU())), at: now})
	}
	return uses, nil
}
