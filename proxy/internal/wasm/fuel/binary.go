package fuel

import (
	"encoding/binary"
	"errors"
	"fmt"
)

var errTruncated = errors.New("unexpected end of input: is the file complete?")

// A reader decodes the WebAssembly binary format from the front of rest. After the
// first error it is empty and returns zero values, so callers need to check err only once.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.rest = nil
}

func (r *reader) failf(format string, args ...any) { r.fail(fmt.Errorf(format, args...)) }

func (r *reader) readBytes(n uint32) []byte {
	if uint64(n) > uint64(len(r.rest)) {
		r.fail(errTruncated)
		return nil
	}
	taken := r.rest[:n:n]
	r.rest = r.rest[n:]
	return taken
}

// consumedSince returns the bytes read since r.rest was equal to mark.
func (r *reader) consumedSince(mark []byte) []byte { return mark[:len(mark)-len(r.rest)] }

func (r *reader) readByte() byte {
	if b := r.readBytes(1); b != nil {
		return b[0]
	}
	return 0
}

// readLEB reads a LEB128 integer of at most size bytes, without sign extension.
func (r *reader) readLEB(size int) (n uint64) {
	for i := range size {
		b := r.readByte()
		n |= uint64(b&0x7f) << (7 * i)
		if b < 0x80 {
			return n
		}
	}
	r.failf("LEB128 integer is longer than %d bytes", size)
	return 0
}

func (r *reader) readU32() uint32 {
	n := r.readLEB(5)
	if n>>32 != 0 {
		r.failf("integer %d does not fit in 32 bits", n)
		return 0
	}
	return uint32(n)
}

// readCount reads a vector's length, and fails if fewer bytes than that remain.
func (r *reader) readCount() uint32 {
	n := r.readU32()
	if uint64(n) > uint64(len(r.rest)) {
		r.fail(errTruncated)
		return 0
	}
	return n
}

func (r *reader) readSized() []byte { return r.readBytes(r.readU32()) }

func (r *reader) readValueType() byte {
	t := r.readByte()
	if !isValueType(t) {
		r.failf("type 0x%02x is not part of WebAssembly 2.0", t)
	}
	return t
}

func isValueType(t byte) bool {
	return t >= typeV128 && t <= typeI32 || t == typeFuncref || t == typeExternref
}

// A writer appends values in the WebAssembly binary format.
type writer []byte

func (w *writer) put(b ...byte) { *w = append(*w, b...) }

func (w *writer) putU32(n uint32) { *w = binary.AppendUvarint(*w, uint64(n)) }

func (w *writer) putSized(b []byte) {
	w.putU32(uint32(len(b)))
	w.put(b...)
}

// putIndexed writes op, an opcode or export kind, followed by index.
func (w *writer) putIndexed(op byte, index uint32) {
	w.put(op)
	w.putU32(index)
}

// putConstant writes op followed by n in signed LEB128.
func (w *writer) putConstant(op byte, n int64) {
	w.put(op)
	for ; n < -64 || n >= 64; n >>= 7 {
		w.put(byte(n) | 0x80)
	}
	w.put(byte(n) & 0x7f)
}

// extendVector returns the encoded vector, which may be nil, with n encoded items appended.
func extendVector(vector []byte, n uint32, items []byte) []byte {
	r := reader{rest: vector}
	var w writer
	w.putU32(r.readU32() + n)
	w.put(r.rest...)
	w.put(items...)
	return w
}
