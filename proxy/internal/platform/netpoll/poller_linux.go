//go:build !portable

package netpoll

import (
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Connections are registered in this package's own epoll sets, on which the runtime's
// poller waits. The runtime's poller alone would cost a goroutine for each idle client, a
// read that returns EAGAIN before each wait, and a wake-up of its monitor thread for each
// accept and close. The workloads "connections" and "reconnects" of BenchmarkSpeed show the gain.

const (
	// doesShortReadDrain is true because the peer's close is a separate event; see epoll(7).
	doesShortReadDrain = true
	coresPerPoller     = 4
	// maxWakesPerPoll bounds the idle handlers that one poll wakes. Blocked goroutines are
	// never delayed by it, so a busy process finishes requests before it starts more, and
	// their memory stays in the processor's cache.
	maxWakesPerPoll = 16
)

// A registration is a connection's entry in a poller.
type registration struct {
	poller *poller
	id     int32 // Distinguishes its events from those of the descriptor's previous owner.
}

type poller struct {
	fd int

	mu     sync.Mutex
	conns  map[int32]*Conn // By registration ID.
	lastID int32

	events        [256]unix.EpollEvent
	readyHandlers []IdleHandler // Oldest first.
	hungUpConns   []*Conn       // Their callbacks run after mu is released.
}

// pollers are started on first use, and run as long as the process.
var pollers struct {
	mu  sync.Mutex
	all []*poller
}

// getPoller returns the poller for the socket fd. If descriptors are short, the next call tries again.
func getPoller(fd int) (*poller, error) {
	pollers.mu.Lock()
	defer pollers.mu.Unlock()
	for len(pollers.all)*coresPerPoller < runtime.GOMAXPROCS(0) {
		epollFD, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
		if err != nil {
			return nil, os.NewSyscallError("epoll_create1", err)
		}
		p := &poller{fd: epollFD, conns: map[int32]*Conn{}}
		_ = unix.SetNonblock(p.fd, true)                           // It makes NewFile use the runtime's poller.
		set, _ := os.NewFile(uintptr(p.fd), "epoll").SyscallConn() // Neither fails on an open descriptor.
		go p.run(set)
		pollers.all = append(pollers.all, p)
	}
	return pollers.all[fd%len(pollers.all)], nil
}

func (p *poller) run(epollFile syscall.RawConn) {
	panic(epollFile.Read(func(uintptr) (done bool) {
		for p.poll() {
			runtime.Gosched()
		}
		return false
	}))
}

// poll dispatches the pending events without blocking, and reports whether more work may remain.
func (p *poller) poll() (hasMore bool) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.fd),
		uintptr(unsafe.Pointer(&p.events)), uintptr(len(p.events)), 0, 0, 0)
	if errno != 0 {
		return true // It was interrupted.
	}
	p.mu.Lock()
	for _, event := range p.events[:n] {
		if c := p.conns[event.Fd]; c != nil {
			p.dispatchEvents(c, event.Events)
		}
	}
	p.mu.Unlock()
	for _, c := range p.hungUpConns {
		c.reportHangUp()
	}
	p.hungUpConns = slices.Delete(p.hungUpConns, 0, len(p.hungUpConns))
	wakeCount := min(len(p.readyHandlers), maxWakesPerPoll)
	for _, handler := range p.readyHandlers[:wakeCount] {
		handler.Wake()
	}
	p.readyHandlers = slices.Delete(p.readyHandlers, 0, wakeCount)
	return len(p.readyHandlers) > 0 || int(n) == len(p.events)
}

func (p *poller) dispatchEvents(c *Conn, events uint32) {
	if events&(unix.EPOLLOUT|unix.EPOLLHUP|unix.EPOLLERR) != 0 {
		c.writeState.notify(false)
	}
	if events&^unix.EPOLLOUT == 0 {
		return
	}
	hasEnded := events&(unix.EPOLLRDHUP|unix.EPOLLHUP) != 0
	if handler := c.readState.notify(hasEnded); handler != nil {
		p.readyHandlers = append(p.readyHandlers, handler)
	}
	if hasEnded {
		p.hungUpConns = append(p.hungUpConns, c)
	}
}

// hasMissedHangUp reports whether the connection has ended and the poller will not
// report that again.
func (c *Conn) hasMissedHangUp() bool {
	c.readState.mu.Lock()
	defer c.readState.mu.Unlock()
	return c.readState.hasEnded || c.readState.err != nil
}

// register adds fd to an epoll set, which reports its current state and every later change.
func (c *Conn) register(fd int) error {
	p, err := getPoller(fd)
	if err != nil {
		return err
	}
	p.mu.Lock()
	p.lastID++
	for p.conns[p.lastID] != nil { // The counter wraps around.
		p.lastID++
	}
	c.registration, p.conns[p.lastID] = registration{p, p.lastID}, c
	p.mu.Unlock()
	interest := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLRDHUP | unix.EPOLLET, Fd: c.registration.id}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.fd, unix.EPOLL_CTL_ADD, fd, &interest))
}

// closeSocket closes the descriptor, which also removes it from the epoll set.
func (c *Conn) closeSocket() error {
	if p := c.registration.poller; p != nil {
		p.mu.Lock()
		delete(p.conns, c.registration.id)
		p.mu.Unlock()
	}
	return closeDescriptor(c.fd)
}
