//go:build !portable

package netpoll

import (
	"errors"
	"io"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Splice moves up to n bytes from src within the kernel, and waits for src only if it
// has none. readErr is errors.ErrUnsupported if the bytes have to be copied instead.
func (c *Conn) Splice(src *Conn, n int64) (moved int, readErr, writeErr error) {
	p, size, err := src.fillPipe(int(min(n, pipeSize)))
	if err != nil {
		return 0, err, nil
	}
	for moved < size && err == nil {
		err = c.withDescriptor(func(fd int) error {
			sent, err := splice(p.readFD, fd, size-moved)
			moved += sent
			return err
		})
		if wouldBlock(err) {
			err = c.waitUntilReady(&c.writeState)
		}
	}
	if err == nil {
		pipePool.Put(p)
	} else {
		p.discard()
	}
	return moved, nil, c.wrapError("splice", err)
}

// fillPipe is Read into a pipe, which it does not hold while it waits.
func (c *Conn) fillPipe(maxSize int) (p *pipe, size int, err error) {
	for err = unix.EAGAIN; wouldBlock(err); {
		if err := c.waitUntilReady(&c.readState); err != nil {
			return nil, 0, err
		}
		p, err = acquirePipe()
		if err != nil {
			err = errors.ErrUnsupported // Copying needs no descriptor.
			break
		}
		err = c.withDescriptor(func(fd int) (err error) {
			size, err = splice(fd, p.writeFD, maxSize)
			return err
		})
		if size == 0 {
			pipePool.Put(p)
		}
	}
	c.readState.markReady() // A pipe may be full with fewer bytes than its size.
	if err == nil && size == 0 {
		err = io.EOF
	}
	return p, size, c.wrapError("splice", err)
}

// pipeSize is the size of a pipe, in bytes.
const pipeSize = 256 << 10

// A pipe is the kernel's buffer between two sockets. Those in the pool are empty.
type pipe struct {
	readFD, writeFD int
	cleanup         runtime.Cleanup // Closes the descriptors once the pool has dropped the pipe.
}

var pipePool sync.Pool

func acquirePipe() (*pipe, error) {
	if p, ok := pipePool.Get().(*pipe); ok {
		return p, nil
	}
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, err
	}
	_, _ = unix.FcntlInt(uintptr(fds[0]), unix.F_SETPIPE_SZ, pipeSize) // A smaller one only takes more calls.
	p := &pipe{readFD: fds[0], writeFD: fds[1]}
	p.cleanup = runtime.AddCleanup(p, closePipe, fds)
	return p, nil
}

func (p *pipe) discard() {
	p.cleanup.Stop()
	closePipe([2]int{p.readFD, p.writeFD})
}

func closePipe(fds [2]int) { _, _ = closeDescriptor(fds[0]), closeDescriptor(fds[1]) }

func splice(from, to, n int) (int, error) {
	return toResult(syscall.RawSyscall6(unix.SYS_SPLICE, uintptr(from), 0, uintptr(to), 0, uintptr(n), unix.SPLICE_F_NONBLOCK))
}
