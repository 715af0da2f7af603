package native

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/proxy/internal/admission/gate"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
	"github.com/tidegate/tidegate/proxy/internal/wasm/wasmtest"
)

const (
	returnAdmit         = "(i32.const 0)"
	trapsOnMarkedPath   = "(if (local.get $attacked) (then unreachable))" + returnAdmit
	attacksOnMarkedPath = "(if (local.get $attacked) (then (call $attack)))" + returnAdmit
)

func newGuestSpec(t testing.TB, decide, definitions, keys string) host.Spec {
	return wasmtest.NewSpec(t, wasmtest.AssembleNative(t, decide, definitions), keys)
}

func TestHostileGuest_FailsOnlyOneRequest(t *testing.T) {
	attack := func(name, body, failure string) wasmtest.HostileGuest {
		return wasmtest.HostileGuest{Name: name, Definitions: "(func $attack " + body + ")", Error: failure}
	}
	hostiles := append(wasmtest.ListHostileGuests(),
		attack("host log flood", "(loop (call $log (i32.const 2) (i32.const 1024) (i32.const 5)) (br 0))", "out of fuel"),
		attack("bad pointer to the ABI", "(call $log (i32.const 2) (i32.const -1) (i32.const 5))", "pointer out of bounds"),
		attack("line break in a header", "(call $set_field (i32.const 1025) (i32.const 4) (i32.const 1028) (i32.const 4))", "line break"),
		attack("reserved header", "(call $set_field (i32.const 1031) (i32.const 4) (i32.const 1025) (i32.const 4))", "cannot change"),
		attack("header flood", "(loop (call $set_field (i32.const 1025) (i32.const 4) (i32.const 1025) (i32.const 4)) (br 0))", "may change 64"),
		attack("call in the wrong phase", "(call $use_frame (i32.const 0) (i32.const 4096))", "cannot call use_frame in a decision"),
	)
	for _, hostile := range hostiles {
		t.Run(hostile.Name, func(t *testing.T) {
			h := newHarness(t).install(newGuestSpec(t, attacksOnMarkedPath, hostile.Definitions, "memory = '32MiB'"))
			assert.Equal(t, host.FailedReason, h.decidePath("/x").Reason)
			assert.Zero(t, h.decidePath("/ok"))
			status := h.Status()
			assert.Contains(t, status.LastFailure.Error, hostile.Error)
			assert.Contains(t, status.LastFailure.Trace, "wasm stack trace")
			assert.LessOrEqual(t, status.MemoryBytes, int64(1<<20), "the failed instance is freed")
			assert.Equal(t, []string{"plugin.failed"}, h.listEventKinds())
		})
	}
}

func TestLoad_RejectsEndlessStartFunction(t *testing.T) {
	_, err := newHarness(t).prepare(newGuestSpec(t, returnAdmit, "(func $spin (loop (br 0))) (start $spin)", ""))
	require.ErrorContains(t, err, "start the module: out of fuel")
}

func TestDecide_TreatsInvalidVerdictAsFailure(t *testing.T) {
	for decide, failure := range map[string]string{
		"(i32.const 9)": "verdict 9, expected 0",
		"(i32.store16 offset=56 (local.get $frame) (i32.const 200)) (i32.const 1)": "status 200",
		"(i32.store16 offset=58 (local.get $frame) (i32.const 2)) (i32.const 1)":   "gauge 2, but `gauges` has only 1",
		"(i64.store offset=64 (local.get $frame) (i64.const -1)) (i32.const 1)":    "pointer out of bounds",
	} {
		h := newHarness(t).install(newGuestSpec(t, decide, "", "on_error = 'admit'"))
		assert.Zero(t, h.decidePath("/ok"))
		assert.Contains(t, h.Status().LastFailure.Error, failure)
	}
}

func TestBreaker_LimitsOnlyPersistentFailures(t *testing.T) {
	spec := newGuestSpec(t, trapsOnMarkedPath, "", "")
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t).install(spec)
		for range 50 {
			h.decidePath("/x")
		}
		assert.Zero(t, h.decidePath("/ok"), "a good request after some bad ones")

		for range 10_000 {
			h.decidePath("/x")
			time.Sleep(time.Millisecond)
		}
		assert.True(t, h.Status().IsBackedOff)
		assert.Less(t, h.Status().Failures, uint64(250))
		time.Sleep(time.Second)
		assert.Zero(t, h.decidePath("/ok"))
		assert.False(t, h.Status().IsBackedOff)
		time.Sleep(2 * time.Minute)
		assert.Equal(t, 1, h.Status().Instances, "idle instances are closed")
	})
}

func TestRollback_ReplacesFailingVersion(t *testing.T) {
	good, bad := newGuestSpec(t, returnAdmit, "", ""), newGuestSpec(t, "unreachable", "", "")
	h := newHarness(t).install(good).install(bad)
	testkit.WaitUntil(t, "the old version is back", func() bool {
		return h.decidePath("/ok").Action == exchange.Admit && slices.Contains(h.listEventKinds(), "plugin.rolled_back")
	})
	assert.Equal(t, good.Module.Digest, h.Status().SHA256)
}

func TestRollback_ToleratesOccasionalFailures(t *testing.T) {
	old, fresh := newGuestSpec(t, returnAdmit, "", ""), newGuestSpec(t, trapsOnMarkedPath, "", "")
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t).install(old).install(fresh)
		for range 10 {
			for range 100 {
				h.decidePath("/ok")
			}
			h.decidePath("/x")
		}
		time.Sleep(6 * time.Minute)
		assert.Equal(t, fresh.Module.Digest, h.Status().SHA256)
		assert.Zero(t, h.Status().ProbationUntil)
	})
}

func TestInstall_UnderLoadKeepsRequestsAndSharedStore(t *testing.T) {
	const count = "(drop (call $shared_add (i32.const 1024) (i32.const 5) (i64.const 1) (i64.const 0)))"
	versions := []host.Spec{newGuestSpec(t, count+returnAdmit, "", ""), newGuestSpec(t, count+"nop"+returnAdmit, "", "")}
	h := newHarness(t).install(versions[1])
	var load sync.WaitGroup
	for range 8 {
		load.Go(func() {
			for range 2000 {
				assert.Zero(t, h.decidePath("/ok"))
			}
		})
	}
	for i := range 200 {
		h.install(versions[i%2])
	}
	load.Wait()
	version, err := h.prepare(versions[0])
	require.NoError(t, err)
	sum, err := version.Program.(*Program).env.SharedStore.Add([]byte(":path"), 0, 0, monotime.Now())
	require.NoError(t, err)
	assert.EqualValues(t, 16_000, sum)
	assert.EqualValues(t, 16_000, h.Status().Admitted)
}

func TestDecide_ReleasesInstanceBeforeRequestEnds(t *testing.T) {
	h := newHarness(t).install(newGuestSpec(t, returnAdmit, "", ""))
	for range 5000 {
		ex := exchange.New()
		t.Cleanup(func() { ex.Finish() })
		require.Zero(t, h.Decide(ex))
	}
	assert.Equal(t, 1, h.Status().Instances)
}

func TestShadowMode_PublishesNoGauge(t *testing.T) {
	code := wasmtest.Assemble(t, `(module
		(import "tidegate" "use_frame" (func $use_frame (param i32 i32)))
		(import "tidegate" "tick_every" (func $tick_every (param i64)))
		(import "tidegate" "publish" (func $publish (param i32 f64)))
		(memory (export "memory") 1)
		(func (export "tidegate_abi_1"))
		(func (export "tidegate_configure") (call $use_frame (i32.const 0) (i32.const 2048)) (call $tick_every (i64.const 1)))
		(func (export "tidegate_decide") (param i32) (result i32) (i32.const 0))
		(func (export "tidegate_observe") (param $frame i32) (result i32)
			(if (i32.eq (i32.load offset=36 (local.get $frame)) (i32.const -2)) (then (call $publish (i32.const 0) (f64.const 7))))
			(i32.const 0)))`)
	for _, mode := range []gate.Mode{gate.Shadow, gate.Enforce} {
		h := newHarness(t)
		h.simulation = new(Simulation)
		h.SetGate(gate.New("test", gate.Settings{Mode: mode, Policy: h.Plugin}))
		version, err := h.prepare(wasmtest.NewSpec(t, code, ""))
		require.NoError(t, err)
		h.Install(version)
		version.Program.(*Program).Tick()
		_, fresh := h.gauge.Value()
		assert.Equal(t, mode == gate.Enforce, fresh, mode)
	}
}

func TestEdits_AreDiscardedInShadowModeAndDryRun(t *testing.T) {
	h := newHarness(t).install(newGuestSpec(t, "(call $set_field (i32.const 1025) (i32.const 4) (i32.const 1031) (i32.const 4))"+returnAdmit, "", ""))
	for _, ex := range []*exchange.Exchange{{Shadow: true}, {DryRun: true}, {}} {
		h.Decide(ex)
		_, edited := ex.Headers.Get("path")
		assert.Equal(t, !ex.Shadow && !ex.DryRun, edited)
	}
}

// A quota in shadow mode must count requests in order to report which ones it would reject.
func TestSharedAdd_StoresInShadowModeButNotDryRun(t *testing.T) {
	const countInStatus = `(i64.store16 offset=56 (local.get $frame)
		(i64.add (i64.const 400) (call $shared_add (i32.const 1025) (i32.const 4) (i64.const 1) (i64.const 0)))) (i32.const 1)`
	h := newHarness(t).install(newGuestSpec(t, countInStatus, "", ""))
	var statuses []int
	for _, ex := range []*exchange.Exchange{{Shadow: true}, {Shadow: true}, {DryRun: true}, {}} {
		statuses = append(statuses, h.Decide(ex).Status)
	}
	assert.Equal(t, []int{401, 402, 403, 403}, statuses)
}
