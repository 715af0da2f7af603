package membudget

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestGetDefaultMaxMemory_FollowsTheTightestLimit(t *testing.T) {
	const unset, machineSize = math.MaxInt64, 8000
	for name, c := range map[string]struct{ goLimit, cgroupLimit, expected int64 }{
		"no limit":              {unset, unset, 4000},
		"cgroup":                {unset, 1000, 900},
		"GOMEMLIMIT":            {6000, unset, 6000},
		"GOMEMLIMIT is tighter": {500, 1000, 500},
		"cgroup is tighter":     {2000, 1000, 900},
	} {
		assert.Equal(t, c.expected, GetDefaultMaxMemory(c.goLimit, c.cgroupLimit, machineSize), name)
	}
}
