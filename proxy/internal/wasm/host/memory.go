package host

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// minMappedSize is the size, in bytes, from which a memory gets its own mapping. The number of
// mappings per process is limited, and a pool can hold thousands of small instances.
const minMappedSize = 1 << 20

// minMeasuredSize is the size, in bytes, above which a memory's usage is measured.
const minMeasuredSize = 8 << 20

const pageSize = 64 << 10 // Of WebAssembly, in bytes.

// A Memory is an instance's linear memory. A large one is mapped outside the Go heap, with address space reserved
// up to maxSize: it grows without copying, untouched pages use no RAM, and it does not raise the GC's heap target.
type Memory struct {
	bytes    []byte
	maxSize  uint64
	reserved []byte // Nil while the memory is on the heap.
}

// Size returns the memory's size in bytes.
func (m *Memory) Size() uint32 { return uint32(len(m.bytes)) }

// MeasureUsage returns the bytes of RAM that the memory takes: its size if that is at most minMeasuredSize,
// and otherwise the pages that it has written to, but at least minMeasuredSize. That takes a few system calls.
func (m *Memory) MeasureUsage() int64 {
	if len(m.bytes) > minMeasuredSize && m.reserved != nil {
		if size, err := measurePrivateBytes(m.bytes); err == nil {
			return max(size, minMeasuredSize)
		}
	}
	return int64(len(m.bytes))
}

// clear zeroes the memory. It replaces mapped pages instead of writing to them.
func (m *Memory) clear() error {
	if m.reserved == nil {
		clear(m.bytes)
		return nil
	}
	_, err := unix.MmapPtr(-1, 0, unsafe.Pointer(&m.reserved[0]), uintptr(len(m.bytes)),
		unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_FIXED)
	return err
}

// Read returns a view of length bytes at offset, or false if that is out of bounds.
// The view is valid until the guest runs again or its instance is closed.
func (m *Memory) Read(offset, length uint32) (view []byte, ok bool) {
	end := uint64(offset) + uint64(length)
	if end > uint64(len(m.bytes)) {
		return nil, false
	}
	return m.bytes[offset:end:end], true
}

// Reallocate implements experimental.LinearMemory. It grows the memory to size bytes, or returns nil.
func (m *Memory) Reallocate(size uint64) []byte {
	switch {
	case size > m.maxSize:
		return nil
	case m.reserved != nil:
		if !commitPages(m.reserved[:size]) {
			return nil
		}
		m.bytes = m.reserved[:size:size]
	case size < minMappedSize || !m.moveToMapping(size):
		m.bytes = append(m.bytes, make([]byte, size-uint64(len(m.bytes)))...)
	}
	return m.bytes
}

// moveToMapping copies the memory to a new mapping of size bytes. It returns false if address space is exhausted.
func (m *Memory) moveToMapping(size uint64) bool {
	reserved, err := unix.Mmap(-1, 0, int(m.maxSize), unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return false
	}
	if !commitPages(reserved[:size]) {
		_ = unix.Munmap(reserved) // Munmap fails only for an unmapped range.
		return false
	}
	copy(reserved, m.bytes)
	m.reserved, m.bytes = reserved, reserved[:size:size]
	return true
}

func commitPages(pages []byte) bool {
	return unix.Mprotect(pages, unix.PROT_READ|unix.PROT_WRITE) == nil
}

// Free implements experimental.LinearMemory.
func (m *Memory) Free() {
	if m.reserved != nil {
		_ = unix.Munmap(m.reserved) // Munmap fails only for an unmapped range.
	}
	m.bytes, m.reserved = nil, nil
}
