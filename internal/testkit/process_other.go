//go:build !linux

package testkit

import "syscall"

func newProcessGroupAttr() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
