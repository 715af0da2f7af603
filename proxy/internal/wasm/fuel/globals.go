package fuel

import (
	"strconv"

	"github.com/tetratelabs/wazero/api"
)

const (
	globalMutable = 1 // The mutability flag of a global's type.
	// globalPrefix and a number from 0 name the exports of a module's mutable globals.
	globalPrefix = reservedPrefix + "global:"
	// restorableExport marks a module whose whole state is its memory and those globals.
	restorableExport = reservedPrefix + "restorable"
)

func (m *module) readGlobal(r *reader) {
	valueType, mutability := r.readValueType(), r.readByte()
	r.skipExpression()
	if mutability == globalMutable {
		m.mutableGlobals = append(m.mutableGlobals, m.globalCount)
		isScalar := valueType >= api.ValueTypeF64 && valueType <= api.ValueTypeI32
		m.hasHiddenState = m.hasHiddenState || !isScalar
	}
	m.globalCount++
}

func (in instruction) modifiesTable() bool {
	if in.op == opMisc {
		return in.index == miscTableInit || in.index == miscTableCopy || in.index == miscTableGrow || in.index == miscTableFill
	}
	return in.op == opTableSet
}

// exportGlobals exports the mutable globals for ListGlobals.
func (m *module) exportGlobals(g meterEmitter) {
	const maxGlobals = 1000 // Each export copies the export section.
	if m.hasHiddenState || len(m.mutableGlobals) > maxGlobals {
		return
	}
	m.addExport(restorableExport, kindGlobal, g.counter)
	for i, index := range m.mutableGlobals {
		m.addExport(globalPrefix+strconv.Itoa(i), kindGlobal, index)
	}
}

// ListGlobals returns the mutable globals of an instance of a module produced by Rewrite. isRestorable
// reports whether copying them and the linear memory to a new instance reproduces the instance.
func ListGlobals(instance api.Module) (globals []api.MutableGlobal, isRestorable bool) {
	for {
		global, found := instance.ExportedGlobal(globalPrefix + strconv.Itoa(len(globals))).(api.MutableGlobal)
		if !found {
			return globals, instance.ExportedGlobal(restorableExport) != nil
		}
		globals = append(globals, global)
	}
}
