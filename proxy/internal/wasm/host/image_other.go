//go:build !linux

package host

import (
	"errors"
	"os"
)

func createMemoryFile() (*os.File, error) { return nil, errors.ErrUnsupported }
