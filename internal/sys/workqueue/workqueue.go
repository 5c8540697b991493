// Package workqueue runs jobs that may block in the kernel on a bounded number of goroutines, and
// so of threads: PID 1 must get by on those that it has when the process limit is reached.
package workqueue

import (
	"sync"
	"time"
)

const (
	// A job that has run for stuckAfter is taken to hang on a disk, and no longer holds up the
	// jobs behind it, as long as fewer than maxStuck do.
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

// New returns a crew that runs size jobs at a time.
func New(size int) *Pool { return &Pool{size: size} }

// Go queues a job. It never blocks.
func (c *Pool) Go(job func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.jobs = append(c.jobs, job)
	c.hire()
}

// Do runs a job and returns its error.
func (c *Pool) Do(job func() error) error {
	result := make(chan error, 1)
	c.Go(func() { result <- job() })
	return <-result
}

func (c *Pool) hire() {
	if len(c.jobs) > 0 && c.working < c.size+min(c.stuck, maxStuck) {
		c.working++
		go c.work()
	}
}

func (c *Pool) work() {
	for job := c.next(); job != nil; job = c.next() {
		watchdog := time.AfterFunc(stuckAfter, func() { c.countStuck(+1) })
		job()
		if !watchdog.Stop() {
			c.countStuck(-1)
		}
	}
}

func (c *Pool) countStuck(change int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stuck += change
	c.hire()
}

// next returns the caller's next job, or nil when it is to end.
func (c *Pool) next() func() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.jobs) == 0 || c.working > c.size+max(c.stuck, 0) {
		c.working--
		return nil
	}
	job := c.jobs[0]
	if c.jobs[0], c.jobs = nil, c.jobs[1:]; len(c.jobs) == 0 {
		c.jobs = nil
	}
	return job
}
