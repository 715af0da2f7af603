package plugin

import (
	"math"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestVerdict_SettersChangeOnlyTheirOwnField(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		action := rapid.SampledFrom([]Action{Admitted, Refused, Deferred}).Draw(t, "action")
		v := map[Action]Verdict{Admitted: Admit(), Refused: Shed(""), Deferred: Defer("")}[action]
		var (
			status, gaugeNumber int
			retryAfter          time.Duration
			reason              string
		)
		t.Repeat(map[string]func(*rapid.T){
			"WithStatus": func(t *rapid.T) {
				status = rapid.IntRange(400, 599).Draw(t, "status")
				v = v.WithStatus(status)
			},
			"WithRetryAfter": func(t *rapid.T) {
				retryAfter = time.Duration(rapid.Uint32().Draw(t, "milliseconds")) * time.Millisecond
				v = v.WithRetryAfter(retryAfter)
			},
			"WithReason": func(t *rapid.T) {
				reason = rapid.String().Draw(t, "reason")
				v = v.WithReason(reason)
			},
			"Because": func(t *rapid.T) {
				gaugeNumber = rapid.IntRange(1, 64).Draw(t, "gauge")
				v = v.Because(Gauge{index: int32(gaugeNumber - 1)}, 1)
			},
			"": func(t *rapid.T) {
				require.Equal(t, action, v.Action())
				require.Equal(t, status, v.Status())
				require.Equal(t, retryAfter, v.RetryAfter())
				require.Equal(t, reason, v.Reason())
				require.EqualValues(t, gaugeNumber, v.packed&gaugeMask>>gaugeShift)
			},
		})
	})
}

func TestVerdict_ClampsOutOfRangeValues(t *testing.T) {
	for _, status := range []int{-1, 1<<16 + 429} {
		v := Shed("").WithStatus(status)
		assert.Equal(t, math.MaxUint16, v.Status(), "must not wrap to a valid status")
		assert.Equal(t, Refused, v.Action())
	}
	for delay, expected := range map[time.Duration]time.Duration{
		-time.Second:            0,
		1999 * time.Microsecond: time.Millisecond,
		math.MaxInt64:           math.MaxUint32 * time.Millisecond,
	} {
		assert.Equal(t, expected, Shed("").WithRetryAfter(delay).RetryAfter())
	}
}

// The expected offsets are those of docs/abi.md.
func TestFrame_MatchesABILayout(t *testing.T) {
	var f frame
	verdictOffset := unsafe.Offsetof(f.verdict)
	assert.Equal(t, []uintptr{6, 7, 8, 16, 24, 28, 32, 36, 40, 48, 56, 64, 68, 72}, []uintptr{
		unsafe.Offsetof(f.flags), unsafe.Offsetof(f.priority), unsafe.Offsetof(f.now), unsafe.Offsetof(f.random),
		unsafe.Offsetof(f.gauges), unsafe.Offsetof(f.cells), unsafe.Offsetof(f.texts),
		unsafe.Offsetof(f.event), unsafe.Offsetof(f.latency), unsafe.Offsetof(f.note),
		verdictOffset + unsafe.Offsetof(f.verdict.Packed), verdictOffset + unsafe.Offsetof(f.verdict.Reason),
		verdictOffset + unsafe.Offsetof(f.verdict.ReasonLength), verdictOffset + unsafe.Offsetof(f.verdict.Threshold),
	})
	assert.EqualValues(t, frameSize, unsafe.Sizeof(f))
}
