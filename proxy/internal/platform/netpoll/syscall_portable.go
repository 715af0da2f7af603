//go:build !linux || portable

package netpoll

import (
	"errors"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"
)

func receive(fd int, p []byte) (int, error) {
	n, err := unix.Read(fd, p)
	return max(n, 0), err
}

const sendMoreFlag = 0

func send(fd int, p []byte, _ int) (int, error) {
	n, err := unix.Write(fd, p)
	return max(n, 0), err
}

func shutdownWrite(fd int) error { return unix.Shutdown(fd, unix.SHUT_WR) }

func closeDescriptor(fd int) error { return unix.Close(fd) }

func accept(listener int) (int, netip.AddrPort, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, remote, err := unix.Accept(listener)
	if err != nil {
		return 0, netip.AddrPort{}, err
	}
	unix.CloseOnExec(fd)
	_ = unix.SetNonblock(fd, true) // It cannot fail on an open descriptor.
	_ = setOptions(fd)             // It fails only if the peer has disconnected, which a read reports.
	return fd, toAddrPort(remote), nil
}

// hasPollEvent reports whether one of the events, or an error, may be pending now.
func hasPollEvent(fd int, events int16) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: events}}, 0)
	return n != 0
}

// isHungUp detects the peer's close only once all its bytes have been read.
func isHungUp(fd int) bool {
	if !isReadable(fd) {
		return false // Recvfrom allocates.
	}
	var one [1]byte
	n, _, err := unix.Recvfrom(fd, one[:], unix.MSG_PEEK)
	return n <= 0 && !wouldBlock(err)
}

// setOptions disables Nagle's algorithm, and enables keep-alive probes with the system's timing.
func setOptions(fd int) error {
	return errors.Join(
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1),
	)
}
