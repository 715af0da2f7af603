package host

import (
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/tidegate/tidegate/proxy/internal/wasm/fuel"
)

// minImageSize is the data section size, in bytes, from which a module uses an image.
const minImageSize = 256 << 10

// An image holds a module's initial memory content in an anonymous file that instances map copy-on-write:
// a Go guest has about 1 MiB of data and modifies a tenth of it. The garbage collector closes the file.
type image struct {
	file *os.File
	size int64
}

// extractImage moves the data section of metered into an image. If the section is small or the
// file cannot be created, it returns metered and nil, and wazero copies the data instead.
func extractImage(metered []byte) (rest []byte, _ *image) {
	rest, data := fuel.ExtractData(metered, minImageSize)
	if data == nil {
		return metered, nil
	}
	image, err := newImage(data)
	if err != nil {
		return metered, nil
	}
	return rest, image
}

// newImage returns an image of segments, which are ordered by offset.
func newImage(segments []fuel.Segment) (*image, error) {
	file, err := createMemoryFile()
	if err != nil {
		return nil, err
	}
	size := segments[len(segments)-1].End()
	err = file.Truncate(size)
	for i := 0; i < len(segments) && err == nil; i++ {
		_, err = file.WriteAt(segments[i].Bytes, segments[i].Offset)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return &image{file, size}, nil
}

// copyInto initializes m from the image: by mapping it, or by copying if m is on the Go heap.
func (i *image) copyInto(m *Memory) (err error) {
	defer runtime.KeepAlive(i.file)
	switch {
	case i.size > int64(m.Size()):
		err = fmt.Errorf("the module's data ends at offset %d, but its memory has only %d bytes", i.size, m.Size())
	case m.reserved == nil:
		_, err = i.file.ReadAt(m.bytes[:i.size], 0)
	default:
		_, err = unix.MmapPtr(int(i.file.Fd()), 0, unsafe.Pointer(&m.reserved[0]), uintptr(i.size),
			unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_FIXED)
	}
	return err
}
