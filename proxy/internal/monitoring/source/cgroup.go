package source

import (
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/shirou/gopsutil/v4/mem"
)

// cgroups reads the limits of Linux control groups, versions 1 and 2, from the
// root file system. Missing files mean no limit.
type cgroups struct{ root fs.FS }

// A quota is a group's limit and usage: bytes for memory; cores and CPU seconds for CPU.
type quota struct{ limit, used float64 }

// readMemoryQuotas returns the memory limits. Usage excludes the inactive file cache, which the kernel can reclaim.
func (c cgroups) readMemoryQuotas() (quotas []quota) {
	const unlimited = 1 << 62 // Version 1 writes a huge number for no limit.
	for _, dir := range c.listDirectories("memory") {
		q := quota{c.readNumber(dir, "memory.max", 0), c.readNumber(dir, "memory.current", 0) - c.readStat(dir, "memory.stat", "inactive_file")}
		if q.limit == 0 {
			q.limit = c.readNumber(dir, "memory.limit_in_bytes", 0)
			q.used = c.readNumber(dir, "memory.usage_in_bytes", 0) - c.readStat(dir, "memory.stat", "total_inactive_file")
		}
		if q.limit > 0 && q.limit < unlimited {
			quotas = append(quotas, q)
		}
	}
	return quotas
}

func (c cgroups) readCPUQuotas() (quotas []quota) {
	for _, dir := range c.listDirectories("cpu") {
		if quotaMicros := c.readNumber(dir, "cpu.max", 0); quotaMicros > 0 {
			quotas = append(quotas, quota{quotaMicros / c.readNumber(dir, "cpu.max", 1), c.readStat(dir, "cpu.stat", "usage_usec") / 1e6})
		} else if quotaMicros := c.readNumber(dir, "cpu.cfs_quota_us", 0); quotaMicros > 0 {
			accountingDir := strings.Replace(dir, "cgroup/cpu", "cgroup/cpuacct", 1)
			limit := quotaMicros / c.readNumber(dir, "cpu.cfs_period_us", 0)
			quotas = append(quotas, quota{limit, c.readNumber(accountingDir, "cpuacct.usage", 0) / 1e9})
		}
	}
	return quotas
}

// listDirectories returns the directories of the process's group and of its ancestors,
// any of which may set a limit. In a container only the root may exist.
func (c cgroups) listDirectories(controller string) (dirs []string) {
	for _, line := range c.readFields(".", "proc/self/cgroup") {
		_, line, _ = strings.Cut(line, ":")
		controllers, group, _ := strings.Cut(line, ":")
		mount := "sys/fs/cgroup"
		if slices.Contains(strings.Split(controllers, ","), controller) {
			mount += "/" + controller
		} else if controllers != "" {
			continue
		}
		for group = path.Clean("/" + group); group != "/"; group = path.Dir(group) {
			dirs = append(dirs, mount+group)
		}
		dirs = append(dirs, mount)
	}
	return dirs
}

func (c cgroups) readFields(dir, file string) []string {
	content, _ := fs.ReadFile(c.root, path.Join(dir, file)) // A missing file has no fields.
	return strings.Fields(string(content))
}

// readNumber returns the file's field at index, or zero if that is missing or "max".
func (c cgroups) readNumber(dir, file string, index int) float64 {
	return parseField(c.readFields(dir, file), index)
}

func (c cgroups) readStat(dir, file, name string) float64 {
	fields := c.readFields(dir, file)
	return parseField(fields, slices.Index(fields, name)+1)
}

func parseField(fields []string, index int) (value float64) {
	if index < len(fields) {
		value, _ = strconv.ParseFloat(fields[index], 64)
	}
	return value
}

// GetMemoryLimits returns the lowest memory limit of the process's control groups and
// the machine's memory, in bytes. Each is math.MaxInt64 if it cannot be read.
func GetMemoryLimits() (cgroupLimit, machineSize int64) {
	cgroupLimit, machineSize = math.MaxInt64, math.MaxInt64
	for _, group := range (cgroups{os.DirFS("/")}).readMemoryQuotas() {
		cgroupLimit = min(cgroupLimit, int64(group.limit))
	}
	if machine, err := mem.VirtualMemory(); err == nil {
		machineSize = int64(machine.Total)
	}
	return cgroupLimit, machineSize
}
