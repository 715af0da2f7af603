package testkit

import "syscall"

// newProcessGroupAttr also ends the process if the test binary dies without cleaning up.
func newProcessGroupAttr() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
