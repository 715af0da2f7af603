package testkit

import (
	"bytes"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"
)

// RequireProgram returns the path of a program, or fails the test: no test skips.
func RequireProgram(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		t.Fatalf("this test needs %s; `make test` installs it: %v", program, err)
	}
	return path
}

// A Process is a program that ends with the test that started it.
type Process struct {
	t      testing.TB
	cmd    *exec.Cmd
	output outputBuffer
	exited chan struct{}
}

// StartProcess runs cmd in a new process group. Its output is logged if the test fails.
func StartProcess(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.output
	}
	cmd.Stderr = &p.output
	cmd.SysProcAttr = newProcessGroupAttr()
	cmd.WaitDelay = time.Second
	if err := cmd.Start(); err != nil {
		t.Fatalf("start %s: %v", cmd.Path, err)
	}
	go func() {
		_ = cmd.Wait() // Wait, below, reports the exit code.
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		if output := p.Output(); t.Failed() {
			const maxLoggedBytes = 8 << 10
			t.Logf("output of %s:\n%s", cmd, output[max(len(output)-maxLoggedBytes, 0):])
		}
	})
	return p
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Output returns what the process has written so far.
func (p *Process) Output() string { return p.output.String() }

// HasExited reports whether the process has exited.
func (p *Process) HasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// WaitUntilReady waits until the process is ready, and fails the test if it ends first.
func (p *Process) WaitUntilReady(description string, isReady func() bool) {
	p.t.Helper()
	WaitUntil(p.t, description, func() bool {
		if p.HasExited() {
			p.t.Fatalf("%s ended before %s", p.cmd.Path, description)
		}
		return isReady()
	})
}

// Signal sends the process a signal.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Errorf("signal %s: %v", p.cmd.Path, err)
	}
}

// Kill ends the process and its children at once.
func (p *Process) Kill() {
	if !p.HasExited() {
		_ = syscall.Kill(-p.PID(), syscall.SIGKILL) // It may just have ended.
		<-p.exited
	}
}

// Wait waits for the process to end by itself and returns its exit code.
func (p *Process) Wait() int {
	p.t.Helper()
	WaitUntil(p.t, p.cmd.Path+" ends", p.HasExited)
	return p.cmd.ProcessState.ExitCode()
}

type outputBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *outputBuffer) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *outputBuffer) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
