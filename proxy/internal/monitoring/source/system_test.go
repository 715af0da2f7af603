package source

import (
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSystem_ReadsEveryMetric(t *testing.T) {
	const percent, bytes = `(100|\d\d?(\.\d+)?)`, `\d\.?\d*e\+\d+`
	assertGauges(t, `source = "system"`, map[string]string{
		`metric = "memory"`: percent, `metric = "CPU"`: percent, `metric = "disk", path = "."`: percent,
		`metric = "memory_free"`: bytes, `metric = "disk_free", path = "."`: bytes,
		`metric = "disk", path = "nowhere"`: `measure nowhere: no such file or directory`,
	})
}

func TestCgroups_ReadsVersions1And2(t *testing.T) {
	for name, files := range map[string]map[string]string{
		"version 2, limited by a parent": {
			"proc/self/cgroup":                     "0::/pod/app\n",
			"sys/fs/cgroup/pod/app/memory.max":     "max\n",
			"sys/fs/cgroup/pod/app/memory.current": "5\n",
			"sys/fs/cgroup/pod/app/cpu.max":        "max 100000\n",
			"sys/fs/cgroup/pod/memory.max":         "1000000\n",
			"sys/fs/cgroup/pod/memory.current":     "1000000\n",
			"sys/fs/cgroup/pod/memory.stat":        "anon 1\ninactive_file 100\n",
			"sys/fs/cgroup/pod/cpu.max":            "50000 100000\n",
			"sys/fs/cgroup/pod/cpu.stat":           "usage_usec 3000000\nuser_usec 1\n",
		},
		"version 1, in a container": {
			"proc/self/cgroup":                           "4:memory:/docker/1\n3:cpu,cpuacct:/docker/1\n2:cpuset:/\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "1000000\n",
			"sys/fs/cgroup/memory/memory.usage_in_bytes": "1000000\n",
			"sys/fs/cgroup/memory/memory.stat":           "inactive_file 1\ntotal_inactive_file 100\n",
			"sys/fs/cgroup/cpu/cpu.cfs_quota_us":         "50000\n",
			"sys/fs/cgroup/cpu/cpu.cfs_period_us":        "100000\n",
			"sys/fs/cgroup/cpuacct/cpuacct.usage":        "3000000000\n",
		},
	} {
		root := fstest.MapFS{}
		for path, content := range files {
			root[path] = &fstest.MapFile{Data: []byte(content)}
		}
		assert.Equal(t, []quota{{0.5, 3}}, cgroups{root}.readCPUQuotas(), name)
		for metric, expected := range map[string]float64{"memory": 99.99, "memory_free": 100} {
			value, err := (&systemReader{metric: metric, cgroups: cgroups{root}}).readMetric()
			require.NoError(t, err)
			assert.Equal(t, expected, value, name)
		}
	}
}

func TestCPUUsage_IsRelativeToQuota(t *testing.T) {
	now := time.Now()
	assert.Equal(t, 80.0, cpuUsage{used: 7, cores: 0.5, at: now.Add(10 * time.Second)}.getPercentSince(cpuUsage{used: 3, at: now}))
}
