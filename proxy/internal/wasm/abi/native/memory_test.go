package native

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
)

func TestMemory_KeepsContentWhenGrowing(t *testing.T) {
	const growAndCount = `(drop (memory.grow (i32.const 7)))
		(i32.store (i32.sub (i32.shl (memory.size) (i32.const 16)) (i32.const 4)) (i32.const 1))
		(i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
		(i32.store16 offset=56 (local.get $frame) (i32.add (i32.const 400) (i32.load (i32.const 0))))
		(i32.const 1)`
	h := newHarness(t).install(newGuestSpec(t, growAndCount, "", "memory = '4MiB'"))
	for count := 1; count <= 12; count++ {
		require.Equal(t, 400+count, h.decidePath("/ok").Status)
	}
	assert.EqualValues(t, 4<<20, h.Status().MemoryBytes)
}

func TestMemory_LimitIsPerGate(t *testing.T) {
	spec := newGuestSpec(t, `(loop (br_if 0 (i32.ge_s (memory.grow (i32.const 1)) (i32.const 0))))`+returnAdmit, "", "")
	for limit, reached := range map[config.Size]int64{200 << 10: 192 << 10, 3 << 20: 3 << 20} {
		spec.Memory = limit
		h := newHarness(t).install(spec)
		require.Zero(t, h.decidePath("/"))
		assert.Equal(t, reached, h.Status().MemoryBytes)
	}
	spec.Memory = 1 << 10
	_, err := newHarness(t).prepare(spec)
	require.Error(t, err)
	assert.Equal(t, "memory: is 1.0 KiB, but the module's initial memory is 64 KiB; raise the limit", host.FormatError(err))
}

// Every override and every reload that changes the gate's configuration creates a version.
func TestInstall_FreesReplacedVersion(t *testing.T) {
	spec := newGuestSpec(t, returnAdmit, "", "")
	h := newHarness(t)
	version, err := h.prepare(spec)
	require.NoError(t, err)
	h.Install(version)
	pool := version.Program.(*Program).deciders
	in, err := pool.Get(monotime.Now())
	require.NoError(t, err)
	freed := make(chan struct{}, 1)
	runtime.AddCleanup[host.Memory](in.Memory, func(c chan struct{}) { c <- struct{}{} }, freed)
	spare, err := pool.Get(monotime.Now()) // A second instance starts the pool's idle timer.
	require.NoError(t, err)
	pool.Put(in)
	pool.Put(spare)

	h.install(spec)
	testkit.WaitUntil(t, "the old version's memory is freed", func() bool {
		runtime.GC()
		return len(freed) > 0
	})
	assert.Zero(t, h.decidePath("/ok"))
}
