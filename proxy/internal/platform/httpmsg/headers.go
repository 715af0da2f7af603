// Package httpmsg holds the parts of an HTTP message that all protocol versions share.
package httpmsg

import (
	"bytes"
	"slices"
)

// A Header is one header or trailer line.
type Header struct {
	Name, Value []byte
}

// HasName reports whether the header has the given name, ignoring case.
func (h Header) HasName(name string) bool { return EqualFold(h.Name, name) }

// Headers keeps lines in their order and case. Names are compared ignoring case. It does
// not copy the slices that it is given.
type Headers []Header

// Get returns the value of the first header with the name.
func (hs Headers) Get[T string | []byte](name T) (value []byte, found bool) {
	for i := range hs {
		if EqualFold(hs[i].Name, name) {
			return hs[i].Value, true
		}
	}
	return nil, false
}

// Add appends a header.
func (hs *Headers) Add(name, value []byte) {
	*hs = append(*hs, Header{name, value})
}

// Set replaces the value of the first header with the name and removes the others, or
// adds a header if there is none.
func (hs *Headers) Set(name, value []byte) {
	hasName := func(h Header) bool { return EqualFold(h.Name, name) }
	i := slices.IndexFunc(*hs, hasName)
	if i < 0 {
		hs.Add(name, value)
		return
	}
	(*hs)[i].Value = value
	*hs = (*hs)[:i+1+len(slices.DeleteFunc((*hs)[i+1:], hasName))]
}

// Remove deletes every header with the name, and keeps the order of the rest.
func (hs *Headers) Remove[T string | []byte](name T) {
	*hs = slices.DeleteFunc(*hs, func(h Header) bool { return EqualFold(h.Name, name) })
}

// Clone returns a copy that shares no bytes with hs.
func (hs Headers) Clone() Headers {
	clone := slices.Clone(hs)
	for i, h := range clone {
		clone[i] = Header{bytes.Clone(h.Name), bytes.Clone(h.Value)}
	}
	return clone
}

// EqualFold compares ASCII text ignoring case. Unlike bytes.EqualFold it never matches a
// non-ASCII letter, such as the Kelvin sign, with an ASCII one.
func EqualFold[T string | []byte](a []byte, b T) bool {
	if len(a) != len(b) {
		return false
	}
	const caseBit = 'a' - 'A'
	for i, c := range a {
		if d := b[i]; c != d && (c^d != caseBit || c|caseBit < 'a' || c|caseBit > 'z') {
			return false
		}
	}
	return true
}
