// Package workqueue runs jobs that may block in the kernel on a bounded number of goroutines, and so of
// threads. At the process limit, PID 1 cannot start more threads.
package workqueue

import (
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"hermes-supervisor/internal/sys/threads"
)

const (
	// A job that has run for stuckAfter is assumed to hang on a disk, and an extra worker is started in its
	// place, up to maxStuck of them, and only while the process limit leaves room for its thread.
	stuckAfter = 2 * time.Second
	maxStuck   = 32
)

// Pool is a queue of jobs. It has no goroutine while it is idle.
type Pool struct {
	size int
	// replaceThread provides a thread for an extra worker, or reports that it cannot.
	replaceThread func() bool

	mu      sync.Mutex
	jobs    []func()
	working int
	stuck   int
}

// New returns a pool that runs size jobs at a time.
func New(size int) *Pool { return &Pool{size: size, replaceThread: threads.Replace} }

// Go queues a job. It never blocks.
func (p *Pool) Go(job func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.jobs = append(p.jobs, job)
	p.startWorkerLocked()
}

// Do runs a job and returns its error. If the job panics, so does the caller, who may be able to recover.
func (p *Pool) Do(job func() error) error {
	result := make(chan error, 1)
	var panicked string
	p.Go(func() {
		defer close(result)
		defer func() {
			if cause := recover(); cause != nil {
				panicked = fmt.Sprintf("%v\n%s", cause, debug.Stack())
			}
		}()
		result <- job()
	})
	err, returned := <-result
	if !returned {
		panic(panicked)
	}
	return err
}

func (p *Pool) startWorkerLocked() {
	if len(p.jobs) > 0 && p.working < p.size+min(p.stuck, maxStuck) {
		p.working++
		go p.work()
	}
}

func (p *Pool) work() {
	for job := p.next(); job != nil; job = p.next() {
		ended := make(chan struct{})
		watchdog := time.AfterFunc(stuckAfter, func() { p.standIn(ended) })
		job()
		watchdog.Stop()
		close(ended)
	}
}

// standIn allows one more worker until a stuck job has ended.
func (p *Pool) standIn(ended <-chan struct{}) {
	for !p.replaceThread() {
		select {
		case <-ended:
			return
		case <-time.After(stuckAfter):
		}
	}
	p.countStuck(+1)
	<-ended
	p.countStuck(-1)
}

func (p *Pool) countStuck(change int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stuck += change
	p.startWorkerLocked()
}

// next returns a worker's next job, or nil when the worker must exit.
func (p *Pool) next() func() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.jobs) == 0 || p.working > p.size+p.stuck {
		p.working--
		return nil
	}
	job := p.jobs[0]
	if p.jobs[0], p.jobs = nil, p.jobs[1:]; len(p.jobs) == 0 {
		p.jobs = nil
	}
	return job
}
