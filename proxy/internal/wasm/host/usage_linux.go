package host

import (
	"encoding/binary"
	"os"
	"unsafe"
)

// measurePrivateBytes returns the size of the pages of mapping that are in RAM or swap and belong to it alone.
// The format is in Linux's Documentation/admin-guide/mm/pagemap.rst.
func measurePrivateBytes(mapping []byte) (size int64, err error) {
	const (
		entrySize                            = 8
		isSwapped, isFileBacked, isExclusive = 1 << 62, 1 << 61, 1 << 56
	)
	file, err := os.Open("/proc/self/pagemap")
	if err != nil {
		return 0, err
	}
	defer file.Close()
	osPageSize := os.Getpagesize()
	offset := int64(uintptr(unsafe.Pointer(&mapping[0]))) / int64(osPageSize) * entrySize
	var buffer [1024 * entrySize]byte
	for remaining := len(mapping) / osPageSize * entrySize; remaining > 0; remaining -= len(buffer) {
		entries := buffer[:min(remaining, len(buffer))]
		if _, err := file.ReadAt(entries, offset); err != nil {
			return 0, err
		}
		offset += int64(len(entries))
		for ; len(entries) > 0; entries = entries[entrySize:] {
			if flags := binary.NativeEndian.Uint64(entries); flags&isFileBacked == 0 && flags&(isExclusive|isSwapped) != 0 {
				size += int64(osPageSize)
			}
		}
	}
	return size, nil
}
