// Package workqueue runs jobs that may block in the kernel on a bounded number of goroutines, and so of
// threads. At the process limit, PID 1 cannot start more threads.
package workqueue

import (
	"sync"
	"time"
)

const (
	// A job that has run for stuckAfter is assumed to hang on a disk, and an extra worker is started in its
	// place, up to maxStuck of them.
	stuckAfter = 2 * time.Second
	maxStuck   = 32
)

// Pool is a queue of jobs. It has no goroutine while it is idle.
type Pool struct {
	size int

	mu      sync.Mutex
	jobs    []func()
	working int
	stuck   int
}

// New returns a pool that runs size jobs at a time.
func New(size int) *Pool { return &Pool{size: size} }

// Go queues a job. It never blocks.
func (p *Pool) Go(job func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.jobs = append(p.jobs, job)
	p.startWorkerLocked()
}

// Do runs a job and returns its error.
func (p *Pool) Do(job func() error) error {
	result := make(chan error, 1)
	p.Go(func() { result <- job() })
	return <-result
}

func (p *Pool) startWorkerLocked() {
	if len(p.jobs) > 0 && p.working < p.size+min(p.stuck, maxStuck) {
		p.working++
		go p.work()
	}
}

func (p *Pool) work() {
	for job := p.next(); job != nil; job = p.next() {
		watchdog := time.AfterFunc(stuckAfter, func() { p.countStuck(+1) })
		job()
		if !watchdog.Stop() {
			p.countStuck(-1)
		}
	}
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
	if len(p.jobs) == 0 || p.working > p.size+max(p.stuck, 0) {
		p.working--
		return nil
	}
	job := p.jobs[0]
	if p.jobs[0], p.jobs = nil, p.jobs[1:]; len(p.jobs) == 0 {
		p.jobs = nil
	}
	return job
}
