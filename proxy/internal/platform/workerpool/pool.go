// Package workerpool runs tasks on reused goroutines, whose stacks have grown already
// and stay in the processor's cache.
package workerpool

import "sync"

// maxIdleWorkers bounds the goroutines of a pool that wait for a task.
const maxIdleWorkers = 256

// A Runner is the work of a Task.
type Runner interface {
	// Run may block: the pool starts as many workers as it needs. It must not panic.
	Run()
}

// A Task is a pool's queue entry, which its owner embeds so that Submit allocates nothing.
// It may be submitted again once its Run has started.
type Task struct {
	Runner Runner
	next   *Task
}

// A Pool runs tasks in the order of submission. It wakes one worker at a time, which
// wakes the next before it runs its task. Tasks that never block, such as refusals, thus
// run consecutively without a goroutine switch. The zero value is ready for use.
type Pool struct {
	mu            sync.Mutex
	first, last   *Task           // The queue of tasks without a worker.
	idleWorkers   []chan struct{} // Their wake channels; the last was used most recently.
	isWakePending bool            // A worker has been woken or started, and has not yet taken mu.
	isClosed      bool
}

// Submit runs the task on another goroutine. It never blocks.
func (p *Pool) Submit(task *Task) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.first == nil {
		p.first = task
	} else {
		p.last.next = task
	}
	p.last = task
	p.wakeWorker()
}

// wakeWorker wakes or starts one worker if a task is queued and no wake-up is pending.
// The caller holds mu.
func (p *Pool) wakeWorker() {
	if p.isWakePending || p.first == nil {
		return
	}
	p.isWakePending = true
	lastIndex := len(p.idleWorkers) - 1
	if lastIndex < 0 {
		go p.runWorker()
		return
	}
	p.idleWorkers[lastIndex] <- struct{}{}
	p.idleWorkers = p.idleWorkers[:lastIndex]
}

func (p *Pool) runWorker() {
	wakeCh := make(chan struct{}, 1)
	for runner := p.waitForTask(wakeCh, true); runner != nil; runner = p.waitForTask(wakeCh, false) {
		runner.Run()
	}
}

// waitForTask returns the next task's Runner, or nil if the worker should exit. wasWoken
// is true for the worker that isWakePending refers to.
func (p *Pool) waitForTask(wakeCh chan struct{}, wasWoken bool) Runner {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		if wasWoken {
			p.isWakePending = false
		}
		if task := p.first; task != nil {
			p.first, task.next = task.next, nil
			if p.first == nil {
				p.last = nil
			}
			p.wakeWorker()
			return task.Runner
		}
		if p.isClosed || len(p.idleWorkers) == maxIdleWorkers {
			return nil
		}
		p.idleWorkers = append(p.idleWorkers, wakeCh)
		p.mu.Unlock()
		_, wasWoken = <-wakeCh
		p.mu.Lock()
	}
}

// Close ends the idle workers. Submit still works, but workers then exit when the queue is empty.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, wakeCh := range p.idleWorkers {
		close(wakeCh)
	}
	p.idleWorkers = nil
	p.isClosed = true
}
