package host

import (
	"os"

	"golang.org/x/sys/unix"
)

func createMemoryFile() (*os.File, error) {
	const name = "plugin data"
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}
