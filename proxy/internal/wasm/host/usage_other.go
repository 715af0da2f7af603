//go:build !linux

package host

import "errors"

func measurePrivateBytes([]byte) (int64, error) { return 0, errors.ErrUnsupported }
