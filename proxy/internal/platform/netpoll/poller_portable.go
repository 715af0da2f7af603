//go:build !linux || portable

package netpoll

import (
	"os"

	"golang.org/x/sys/unix"
)

// doesShortReadDrain is false because the peer's close may arrive in the same event as
// its last bytes.
const doesShortReadDrain = false

// A registration has a goroutine for each direction, which forwards the events of the
// runtime's poller until the file is closed.
type registration struct{ file *os.File }

func (c *Conn) register(fd int) error {
	c.registration.file = os.NewFile(uintptr(fd), "socket")
	raw, err := c.registration.file.SyscallConn()
	if err == nil {
		go c.forwardEvents(raw.Read, unix.POLLIN, &c.readState)
		go c.forwardEvents(raw.Write, unix.POLLOUT, &c.writeState)
	}
	return err
}

func (c *Conn) forwardEvents(wait func(func(uintptr) bool) error, event int16, state *pollState) {
	hasWaited := false // The first call precedes any event.
	_ = wait(func(fd uintptr) (done bool) {
		if hasWaited || hasPollEvent(int(fd), event) {
			if handler := state.notify(false); handler != nil {
				handler.Wake()
			}
			if event == unix.POLLIN && c.isWatched() && isHungUp(int(fd)) {
				c.reportHangUp()
			}
		}
		hasWaited = true
		return false
	})
}

// hasMissedHangUp reports whether the connection has ended and the poller may not
// report that again.
func (c *Conn) hasMissedHangUp() bool { return c.IsDisconnected() }

func (c *Conn) closeSocket() error {
	if c.registration.file == nil {
		return closeDescriptor(c.fd)
	}
	return c.registration.file.Close()
}

// isWatched reports whether WatchDisconnect has registered a callback. The test for a
// hang-up allocates, so it is skipped without one.
func (c *Conn) isWatched() bool {
	c.onHangUp.mu.Lock()
	defer c.onHangUp.mu.Unlock()
	return c.onHangUp.callback != nil
}
