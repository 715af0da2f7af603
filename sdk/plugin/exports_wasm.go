package plugin

import "unsafe"

// Each instance has its own globals and one thread, so these need no lock.
var (
	registered func(*Config) Policy
	running    guest
)

// Register sets the function that configures the policy. Call it from init: a plugin's main never runs.
func Register(configure func(*Config) Policy) { registered = configure }

//go:wasmexport tidegate_abi_1
func exportVersion() {}

//go:wasmexport tidegate_configure
func exportConfigure() {
	if registered == nil {
		panic("plugin: call Register from an init function")
	}
	running.configure(registered)
	importUseFrame(unsafe.Pointer(running.frame), frameSize)
	const observe, finish = 1, 2
	if running.policy.Observe != nil {
		importSubscribe(observe)
	}
	if running.policy.Finish != nil {
		importSubscribe(finish)
	}
	if running.policy.TickEvery != 0 {
		importTickEvery(int64(running.policy.TickEvery))
	}
}

//go:wasmexport tidegate_decide
func exportDecide(uint32) int32 {
	v := running.policy.Decide(&running.request)
	if v.Action() != Admitted {
		writeVerdict(v)
	}
	return int32(v.Action())
}

//go:wasmexport tidegate_observe
func exportObserve(uint32) int32 {
	v := running.policy.Observe(&running.change)
	writeVerdict(v)
	return int32(v.Action())
}

//go:wasmexport tidegate_finish
func exportFinish(uint32) { running.finish() }

// writeVerdict writes v to the frame. It passes the reason by address, which is safe because
// no guest code, including the garbage collector, runs before the host has read it.
func writeVerdict(v Verdict) {
	out := &running.frame.verdict
	out.Packed, out.Threshold = v.packed&^actionMask, v.threshold
	out.Reason, out.ReasonLength = uint32(uintptr(unsafe.Pointer(unsafe.StringData(v.reason)))), uint32(len(v.reason))
}
