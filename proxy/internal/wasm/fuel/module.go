package fuel

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
)

const header = "\x00asm\x01\x00\x00\x00"

// The section IDs.
const (
	secCustom = iota
	secType
	secImport
	secFunction
	secTable
	secMemory
	secGlobal
	secExport
	secStart
	secElement
	secCode
	secData
	secDataCount
	sectionCount
)

// sectionOrder lists the sections in the order that the binary format requires.
var sectionOrder = [...]byte{
	secType, secImport, secFunction, secTable, secMemory, secGlobal,
	secExport, secStart, secElement, secDataCount, secCode, secData,
}

// The kinds of import and export.
const (
	kindFunction = 0
	kindGlobal   = 3
)

// maxValues bounds a signature's parameters and its results, as browsers do.
const maxValues = 1000

type signature struct {
	params, results uint32
	resultTypes     []byte
}

// A module is a binary split into sections, with the declarations that the rewriter needs. Parsing checks
// every length against the remaining input, because wazero's decoder allocates whatever a length specifies.
type module struct {
	sections [sectionCount][]byte // Nil if absent.
	names    []byte               // The map of function names.

	types       []signature
	functions   []signature // Imported ones first.
	importCount uint32
	globalCount uint32
	memoryCount uint32

	mutableGlobals []uint32
	// hasHiddenState is true if instances have mutable state besides memory and scalar globals.
	hasHiddenState bool

	added      map[string]uint32 // Maps each encoded type in addedTypes to its index.
	addedTypes writer
}

func parse(binary []byte) (*module, error) {
	rest, found := bytes.CutPrefix(binary, []byte(header))
	if !found {
		return nil, errors.New(`not a WebAssembly module: it does not start with "\0asm" and version 1`)
	}
	m, r, lastOrder := &module{added: map[string]uint32{}}, reader{rest: rest}, -1
	for len(r.rest) > 0 {
		id := r.readByte()
		section := reader{rest: r.readSized()}
		if id != secCustom {
			next := slices.Index(sectionOrder[:], id)
			if next <= lastOrder {
				return nil, fmt.Errorf("invalid module: section %d is out of order or not part of WebAssembly 2.0", id)
			}
			lastOrder = next
			m.sections[id] = section.rest
		}
		if r.err == nil {
			m.readSection(id, &section)
			r.err = section.err
		}
		if r.err != nil {
			return nil, fmt.Errorf("invalid module: section %d: %w", id, r.err)
		}
	}
	return m, nil
}

// readSection records the declarations of section id. Tables and code are parsed later, during rewriting.
func (m *module) readSection(id byte, r *reader) {
	switch id {
	case secCustom:
		if string(r.readSized()) == "name" {
			m.readNames(r)
		}
	case secMemory:
		m.memoryCount = r.readCount()
	case secGlobal:
		r.forEach(m.readGlobal)
	case secType:
		r.forEach(m.readType)
	case secImport:
		r.forEach(m.readImport)
	case secFunction:
		r.forEach(m.readFunction)
	case secExport:
		r.forEach(readExport)
	case secElement:
		r.forEach(readElements)
	case secData:
		r.forEach(readData)
	}
}

func (r *reader) forEach(item func(*reader)) {
	for n := r.readCount(); n > 0 && r.err == nil; n-- {
		item(r)
	}
}

func (m *module) readType(r *reader) {
	if form := r.readByte(); form != typeFunc {
		r.failf("type 0x%02x is not part of WebAssembly 2.0", form)
	}
	params, results := r.readValueTypes(), r.readValueTypes()
	s := signature{params: uint32(len(params)), results: uint32(len(results)), resultTypes: results}
	if max(s.params, s.results) > maxValues {
		r.failf("a function has more than %d parameters or results", maxValues)
	}
	m.types = append(m.types, s)
}

func (m *module) readImport(r *reader) {
	from, name := r.readSized(), r.readSized()
	if r.readByte() != kindFunction {
		r.failf("import %q %q is not a function: a plugin must define its own memory, tables and globals", from, name)
	}
	m.readFunction(r)
	m.importCount++
}

func (m *module) readFunction(r *reader) {
	m.functions = append(m.functions, lookupSignature(r, "type", m.types, r.readU32()))
}

func lookupSignature(r *reader, kind string, in []signature, index uint32) signature {
	if uint64(index) >= uint64(len(in)) {
		r.failf("%s %d does not exist", kind, index)
		return signature{}
	}
	return in[index]
}

func readExport(r *reader) {
	if name := r.readSized(); bytes.HasPrefix(name, []byte(reservedPrefix)) {
		r.failf("export %q has a reserved name", name)
	}
	r.readByte()
	r.readU32()
}

func readElements(r *reader) {
	const inactive, explicit, expressions = 1, 2, 4
	flags := r.readU32()
	if flags&(inactive|explicit) == explicit {
		r.readU32() // The table.
	}
	if flags&inactive == 0 {
		r.skipExpression()
	}
	if flags&(inactive|explicit) != 0 {
		r.readByte() // The type of the elements.
	}
	if flags&expressions != 0 {
		r.forEach((*reader).skipExpression)
	} else {
		r.forEach(func(r *reader) { r.readU32() })
	}
}

func readData(r *reader) {
	const passive, explicit = 1, 2
	flags := r.readU32()
	if flags == explicit {
		r.readU32() // The memory.
	}
	if flags != passive {
		r.skipExpression()
	}
	r.readSized()
}

// The subsection IDs of the name section.
const (
	namesOfModule = iota
	namesOfFunctions
	namesOfLocals
)

func (m *module) readNames(r *reader) {
	name := func(r *reader) { r.readU32(); r.readSized() }
	for len(r.rest) > 0 {
		id := r.readByte()
		part := reader{rest: r.readSized()}
		switch id {
		case namesOfModule:
			part.readSized()
		case namesOfFunctions:
			m.names = part.rest
			part.forEach(name)
		case namesOfLocals:
			part.forEach(func(r *reader) { r.readU32(); r.forEach(name) })
		default:
			continue
		}
		if part.err != nil || len(part.rest) > 0 {
			r.failf("name subsection %d is malformed", id)
		}
	}
}
