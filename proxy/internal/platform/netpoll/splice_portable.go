//go:build !linux || portable

package netpoll

import "errors"

// Splice reports that the bytes have to be copied.
func (*Conn) Splice(*Conn, int64) (moved int, readErr, writeErr error) {
	return 0, errors.ErrUnsupported, nil
}
