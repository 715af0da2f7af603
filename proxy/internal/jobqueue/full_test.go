package jobqueue

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestFullDetector_ClearsBelowTheLimitAfterItsDelay(t *testing.T) {
	var d fullDetector
	now := time.Unix(1, 0)
	for i, step := range []struct {
		elapsed      time.Duration
		refusalCount uint64
		atLimit      bool
		expected     error
	}{
		{0, 0, true, nil},
		{0, 1, false, bytesFull},
		{fullClearDelay - 1, 1, false, bytesFull},
		{time.Hour, 1, true, bytesFull},
		{0, 1, false, nil},
	} {
		now = now.Add(step.elapsed)
		d.update(step.refusalCount, step.atLimit, now)
		require.Equal(t, step.expected, d.err, "step %d", i)
	}
}
