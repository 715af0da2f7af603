package native

import (
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/tetratelabs/wazero/api"

	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
)

const importModule = "tidegate"

// listHostFuncs returns the ABI's host functions, each restricted to the phases that may call it.
func listHostFuncs() []host.Func {
	const (
		anyCall   = configuring | deciding | observing | ticking | finishing
		onRequest = deciding | finishing
	)
	return []host.Func{
		newHostFunc(configuring, "use_frame", "ii:", useFrame),
		newHostFunc(configuring, "subscribe", "i:", subscribe),
		newHostFunc(configuring, "tick_every", "I:", tickEvery),
		newHostFunc(configuring, "gauge_count", ":i", getGaugeCount),
		newHostFunc(configuring, "use_gauge", "ii:i", useGauge),
		newHostFunc(configuring, "use_output", "ii:i", useOutput),
		newHostFunc(configuring, "use_cell", "ii:i", useCell),
		newHostFunc(configuring, "config_require", "ii:", configRequire),
		newHostFunc(configuring, "config_number", "iiF:F", configNumber),
		newHostFunc(configuring, "config_duration", "iiI:I", configDuration),
		newHostFunc(configuring, "config_bool", "iii:i", configBool),
		newHostFunc(configuring, "config_text", "iiii:i", configText),
		newHostFunc(configuring, "config_choice", "iiii:i", configChoice),
		newHostFunc(configuring, "config_child", "iiiii:i", configChild),
		newHostFunc(configuring, "config_reject", "iiii:", configReject),
		newHostFunc(configuring|onRequest, "want_text", "ii:i", wantText),
		newHostFunc(onRequest, "request_text", "iiii:i", requestText),
		newHostFunc(onRequest, "request_text_at", "iiiii:i", requestTextAt),
		newHostFunc(onRequest, "get_saturation", "ii:F", getSaturation),
		newHostFunc(onRequest, "charge_quota", "iiIIIIi:i", chargeQuota),
		newHostFunc(deciding, "set_field", "iiii:", setField),
		newHostFunc(deciding, "remove_field", "ii:", removeField),
		newHostFunc(deciding, "add_refusal_field", "iiii:", addRefusalField),
		newHostFunc(deciding, "add_response_field", "iiii:", addResponseField),
		newHostFunc(deciding, "set_refusal_body", "iiii:", setRefusalBody),
		newHostFunc(deciding, "set_cost", "i:", setCost),
		newHostFunc(deciding, "set_upstream", "ii:i", setUpstream),
		newHostFunc(deciding, "set_priority", "i:", setPriority),
		newHostFunc(deciding, "set_tenant", "ii:", setTenant),
		newHostFunc(ticking, "publish", "iF:", publishGauge),
		newHostFunc(anyCall&^configuring, "shared_get", "iiii:i", sharedGet),
		newHostFunc(anyCall&^configuring, "shared_set", "iiiiI:i", sharedSet),
		newHostFunc(anyCall&^configuring, "shared_add", "iiII:I", sharedAdd),
		newHostFunc(anyCall&^configuring, "shared_delete", "ii:", sharedDelete),
		newHostFunc(anyCall, "define_metric", "iii:i", defineMetric),
		newHostFunc(anyCall, "record", "iF:", recordMetric),
		newHostFunc(anyCall|starting, "get_wall_time", ":I", getWallTime),
		newHostFunc(anyCall|starting, "log", "iii:", writeLog),
	}
}

func newHostFunc(phases phase, name, signature string, call func(*guest, []uint64)) host.Func {
	return host.Func{Name: name, Signature: signature, Call: func(in *host.Instance, stack []uint64) {
		g := in.Data.(*guest)
		g.Instance = in // Start functions run before configure sets it.
		if g.phase&phases == 0 {
			in.Trap(fmt.Errorf("a plugin cannot call %s %s", name, phaseNames[g.phase]))
		}
		call(g, stack)
	}}
}

var phaseNames = map[phase]string{
	starting: "before it is configured", configuring: "while it is configured", deciding: "in a decision",
	observing: "in an observation", ticking: "in a tick", finishing: "when a request has finished",
}

func encodeI32(n int) uint64 { return api.EncodeI32(int32(n)) }

// copyToGuest copies up to capacity bytes of value to buffer. It returns len(value), or textAbsent unless found.
func (g *guest) copyToGuest(value []byte, found bool, buffer, capacity uint64) uint64 {
	if !found {
		return encodeI32(textAbsent)
	}
	copy(g.Bytes(buffer, min(uint64(uint32(capacity)), uint64(len(value)))), value)
	return encodeI32(len(value))
}

func (g *guest) isDryRun() bool { return g.ex != nil && g.ex.DryRun }

func publishGauge(g *guest, stack []uint64) {
	index := uint32(stack[0])
	if int(index) >= len(g.program.Published) {
		g.Trap(fmt.Errorf("publish: output index is %d, but `publishes` has only %d entries", index, len(g.program.Published)))
	}
	if g.published == nil {
		g.published = map[uint32]float64{}
	}
	g.published[index] = api.DecodeF64(stack[1])
}

// maxSharedSize bounds a shared key or value, in bytes.
const maxSharedSize = 64 << 10

func (g *guest) readSharedBytes(pointer, length uint64) []byte {
	if uint32(length) > maxSharedSize {
		g.Trap(fmt.Errorf("shared key or value is %d bytes, expected at most %d", uint32(length), maxSharedSize))
	}
	return g.Bytes(pointer, length)
}

func sharedGet(g *guest, stack []uint64) {
	value, version := g.Env.SharedStore.Get(g.readSharedBytes(stack[0], stack[1]), g.scratch[:0], g.now)
	g.ChargeFuel(int64(len(value)))
	g.scratch = value
	stack[0] = g.copyToGuest(value, version != 0, stack[2], stack[3])
}

func sharedSet(g *guest, stack []uint64) {
	key, value := g.readSharedBytes(stack[0], stack[1]), g.readSharedBytes(stack[2], stack[3])
	stack[0] = 1
	if g.isDryRun() {
		return
	}
	if err := g.Env.SharedStore.Set(key, value, 0, time.Duration(stack[4]), g.now); err != nil {
		stack[0] = 0
	}
}

// sharedAdd returns the counter's new value, without storing it in a dry run. If the store is
// full, a new counter reads as delta, and Status.SharedRefused counts the rejected write.
func sharedAdd(g *guest, stack []uint64) {
	delta, unstored := int64(stack[2]), int64(0)
	if g.isDryRun() {
		delta, unstored = 0, delta
	}
	sum, _ := g.Env.SharedStore.Add(g.readSharedBytes(stack[0], stack[1]), delta, time.Duration(stack[3]), g.now)
	stack[0] = uint64(sum + unstored)
}

func sharedDelete(g *guest, stack []uint64) {
	if key := g.readSharedBytes(stack[0], stack[1]); !g.isDryRun() {
		g.Env.SharedStore.Delete(key, g.now)
	}
}

func defineMetric(g *guest, stack []uint64) {
	const searchFuel = 2000
	g.ChargeFuel(searchFuel)
	kind := host.MetricKind(min(uint32(stack[0]), math.MaxUint8))
	id, err := g.Env.Metrics.Define(kind, string(g.Bytes(stack[1], stack[2])))
	g.TrapOnError(err)
	stack[0] = encodeI32(id)
}

func recordMetric(g *guest, stack []uint64) {
	metric := g.Env.Metrics.Get(uint32(stack[0]))
	if metric == nil {
		g.Trap(fmt.Errorf("record: metric ID %d was not returned by define_metric", uint32(stack[0])))
	}
	if !g.isDryRun() {
		metric.Record(api.DecodeF64(stack[1]))
	}
}

func getWallTime(g *guest, stack []uint64) { stack[0] = uint64(g.Env.Clock.GetWallTime()) }

func writeLog(g *guest, stack []uint64) {
	levels := [...]slog.Level{slog.LevelDebug, slog.LevelInfo, slog.LevelWarn, slog.LevelError}
	if message := g.Bytes(stack[1], stack[2]); !g.isDryRun() {
		g.Log(levels[min(uint32(stack[0]), uint32(len(levels)-1))], message)
	}
}
