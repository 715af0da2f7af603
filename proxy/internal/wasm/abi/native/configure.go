package native

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tetratelabs/wazero/api"

	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
)

// This file has the host functions available during tidegate_configure. docs/abi.md gives their parameters.

const (
	minTickPeriod = 10 * time.Millisecond
	maxKeySize    = 1 << 10 // In bytes. It also bounds config_reject messages.
	configFuel    = 20_000  // Charged per key, which bounds how many keys the host stores.
)

// The bits of subscribe's argument.
const (
	subscribeObserve = 1 << iota
	subscribeFinish
)

func (g *guest) readName(pointer, length uint64) string {
	const fuelPerByte = 100
	g.ChargeFuel(configFuel + fuelPerByte*int64(min(uint32(length), maxKeySize)))
	return host.SanitizeText(g.Bytes(pointer, length), maxKeySize)
}

func useFrame(g *guest, stack []uint64) {
	if size := len(g.Bytes(stack[0], stack[1])); size < minFrameSize {
		g.Trap(fmt.Errorf("use_frame: size is %d bytes, expected at least %d", size, minFrameSize))
	}
	g.frameAddress, g.frameSize = uint32(stack[0]), uint32(stack[1])
}

func subscribe(g *guest, stack []uint64) {
	g.declared.hasObserve = g.declared.hasObserve || stack[0]&subscribeObserve != 0
	g.declared.hasFinish = g.declared.hasFinish || stack[0]&subscribeFinish != 0
}

func tickEvery(g *guest, stack []uint64) {
	g.declared.hasObserve, g.declared.tickPeriod = true, max(time.Duration(stack[0]), minTickPeriod)
}

func getGaugeCount(g *guest, stack []uint64) { stack[0] = encodeI32(len(g.Env.Gauges)) }

func useGauge(g *guest, stack []uint64) {
	stack[0] = encodeI32(g.findGaugeIndex("gauges", g.Env.Gauges, g.readName(stack[0], stack[1])))
}

func useOutput(g *guest, stack []uint64) {
	stack[0] = encodeI32(g.findGaugeIndex("publishes", g.Env.Publishes, g.readName(stack[0], stack[1])))
}

// findGaugeIndex returns the index of name in listed, the value of the gate's key. An empty name
// selects the only element. If there is no match, it records a configuration error and returns -1.
func (g *guest) findGaugeIndex(key string, listed []string, name string) int {
	index := slices.Index(listed, name)
	switch {
	case name == "" && len(listed) == 1:
		return 0
	case name == "":
		g.settings.RejectGateKey(key, fmt.Sprintf("found %d gauges; this plugin needs exactly one", len(listed)))
	case index < 0:
		g.settings.RejectGateKey(key, fmt.Sprintf("the plugin needs the gauge %q; add it", name))
	}
	return index
}

func useCell(g *guest, stack []uint64) {
	name, cells := g.readName(stack[0], stack[1]), &g.declared.cells
	if !slices.Contains(*cells, name) {
		*cells = append(*cells, name)
	}
	if len(*cells) > maxCells {
		g.Trap(fmt.Errorf("use_cell: cannot add cell %q: the limit is %d cells", name, maxCells))
	}
	stack[0] = encodeI32(slices.Index(*cells, name))
}

func configRequire(g *guest, stack []uint64) { g.settings.Require(g.readName(stack[0], stack[1])) }

func configNumber(g *guest, stack []uint64) {
	value := api.DecodeF64(stack[2])
	g.settings.Read(g.readName(stack[0], stack[1]), &value)
	stack[0] = api.EncodeF64(value)
}

func configDuration(g *guest, stack []uint64) {
	value := time.Duration(stack[2])
	g.settings.Read(g.readName(stack[0], stack[1]), &value)
	stack[0] = uint64(value)
}

func configBool(g *guest, stack []uint64) {
	value := uint32(stack[2]) != 0
	g.settings.Read(g.readName(stack[0], stack[1]), &value)
	stack[0] = uint64(flagIf(1, value))
}

func configText(g *guest, stack []uint64) {
	var value string
	found := g.settings.Read(g.readName(stack[0], stack[1]), &value)
	g.ChargeFuel(int64(len(value)))
	stack[0] = g.copyToGuest([]byte(value), found, stack[2], stack[3])
}

func configChoice(g *guest, stack []uint64) {
	stack[0] = encodeI32(g.settings.ReadEnum(g.readName(stack[0], stack[1]), strings.Split(g.readName(stack[2], stack[3]), ",")))
}

func configChild(g *guest, stack []uint64) {
	children, index := g.settings.ListChildren(g.readName(stack[0], stack[1])), int(uint32(stack[2]))
	if index >= len(children) {
		stack[0] = encodeI32(textAbsent)
		return
	}
	stack[0] = g.copyToGuest([]byte(children[index]), true, stack[3], stack[4])
}

func configReject(g *guest, stack []uint64) {
	g.settings.Reject(g.readName(stack[0], stack[1]), g.readName(stack[2], stack[3]))
}
