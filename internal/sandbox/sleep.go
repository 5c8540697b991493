package sandbox

import (
	"context"
	"sync"
	"time"

	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sandbox/wire"
)

// Sleeper is implemented by a Backend whose sandboxes can be stopped while they are idle.
type Sleeper interface {
	// Sleep is Stopper.Stop, unless the sandbox's files are in memory.
	Sleep(ctx context.Context, s settings.Settings, box Sandbox) (slept bool, err error)
}

// maxSleepCheck is the longest time between two looks for idle sandboxes.
const maxSleepCheck = time.Minute

// useClock knows when each task was last used, by its clean name, which is how a backend lists it.
type useClock struct {
	mu    sync.Mutex
	tasks map[string]*taskUse
}

type taskUse struct {
	requests int
	last     time.Time
	// stopped is closed when the sandbox has been put to sleep. It is nil unless that is under way.
	stopped chan struct{}
}

// ofLocked counts a task that it has not seen as used now.
func (c *useClock) ofLocked(name string) *taskUse {
	if c.tasks == nil {
		c.tasks = map[string]*taskUse{}
	}
	if c.tasks[name] == nil {
		c.tasks[name] = &taskUse{last: time.Now()}
	}
	return c.tasks[name]
}

// begin keeps a task awake until end is called. It first waits for a stop that is under way.
func (c *useClock) begin(ctx context.Context, name string) (end func()) {
	c.mu.Lock()
	use := c.ofLocked(name)
	use.requests++
	stopped := use.stopped
	c.mu.Unlock()
	if stopped != nil {
		select {
		case <-stopped:
		case <-ctx.Done():
		}
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		use.requests, use.last = use.requests-1, time.Now()
	}
}

// noteUse records a use that was no request.
func (c *useClock) noteUse(name string, at time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if use := c.ofLocked(name); at.After(use.last) && !at.After(time.Now()) {
		use.last = at
	}
}

func (u *taskUse) idleFor(d time.Duration) bool { return u.requests == 0 && time.Since(u.last) >= d }

func (c *useClock) idleFor(name string, d time.Duration) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ofLocked(name).idleFor(d)
}

// ifIdle calls stop if the task has been idle for d, and holds its requests back meanwhile.
func (c *useClock) ifIdle(name string, d time.Duration, stop func()) {
	c.mu.Lock()
	use := c.ofLocked(name)
	if !use.idleFor(d) {
		c.mu.Unlock()
		return
	}
	use.stopped = make(chan struct{})
	c.mu.Unlock()
	stop()
	c.mu.Lock()
	defer c.mu.Unlock()
	close(use.stopped)
	use.stopped, use.last = nil, time.Now()
}

// forget drops the idle tasks that have no running sandbox.
func (c *useClock) forget(running map[string]bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, use := range c.tasks {
		if !running[name] && use.requests == 0 {
			delete(c.tasks, name)
		}
	}
}

// keepAwake is useClock.begin, where sandboxes can sleep. Looking at its jobs, ports or usage is no use.
func (p *Pool) keepAwake(ctx context.Context, t *task, op wire.Op) (end func()) {
	if op == wire.OpJobs || op == wire.OpPorts || op == wire.OpUsage {
		return func() {}
	}
	name := naming.Clean(t.name)
	done := p.uses.begin(ctx, name)
	return func() {
		if done(); p.sleepTimer.every.Load() == 0 {
			p.uses.forget(nil) // No timer does it.
		}
	}
}

// sleepWhenIdle is the goroutine behind terminal.idle_stop.
func (p *Pool) sleepWhenIdle(ctx context.Context, after time.Duration) {
	// A failure that lasts is told once.
	for told := map[string]bool{}; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(after/4, maxSleepCheck)):
		}
		s, backend, err := p.load()
		if err != nil || !s.Persistent {
			continue // Commands report the settings, and Health the engine.
		}
		failing := map[string]bool{}
		for task, err := range p.sleepIdle(ctx, s, backend, after) {
			if failing[task] = true; !told[task] && ctx.Err() == nil {
				p.emit(Event{Kind: EventWarning, Task: task, Message: "terminal.idle_stop: " + err.Error()})
			}
		}
		told = failing
	}
}

// sleepIdle returns the failures by task.
func (p *Pool) sleepIdle(ctx context.Context, s settings.Settings, backend Backend, after time.Duration) map[string]error {
	sleeper, ok := backend.(Sleeper)
	if !ok {
		p.uses.forget(nil)
		return map[string]error{"": errCannotSleep(s)}
	}
	boxes, err := backend.List(ctx, s, false)
	if err != nil {
		return nil
	}
	failures, running := map[string]error{}, map[string]bool{}
	for _, box := range boxes {
		if box.State != StateRunning {
			continue
		}
		if running[box.Task] = true; !p.uses.idleFor(box.Task, after) {
			continue
		}
		if err := p.sleepUnlessBusy(ctx, sleeper, box, after); err != nil && CodeOf(err) != CodeNoSandbox {
			failures[box.Task] = err
			p.uses.noteUse(box.Task, time.Now())
		}
	}
	p.uses.forget(running)
	return failures
}

func errCannotSleep(s settings.Settings) error {
	return Errorf(CodeBadSettings, "the %s backend cannot put a sandbox to sleep, so it stays up", s.Backend)
}

// sleepUnlessBusy asks on a stream of its own, which starts no sandbox and does not count as a use of one.
func (p *Pool) sleepUnlessBusy(ctx context.Context, sleeper Sleeper, box Sandbox, after time.Duration) error {
	s, backend, err := p.loadTask(box.Task)
	if err != nil {
		return err
	}
	asking, cancel := context.WithTimeout(ctx, maxSleepCheck)
	defer cancel()
	l, err := p.dial(asking, &task{name: box.Task}, s, backend, operation{purpose: ForWatch})
	if err != nil {
		return err
	}
	defer l.retire()
	if l.conn.ContainerID() != box.ContainerID {
		return nil // It is another process's own.
	}
	if !l.welcome.Serves(wire.OpProcesses) {
		return errOutdated(box.Task, wire.OpProcesses)
	}
	busy := false
	if err := l.query(asking, operation{request: wire.Request{Op: wire.OpProcesses}, entry: collect(func(wire.Process) { busy = true })}); err != nil {
		return err
	}
	err = l.query(asking, operation{request: wire.Request{Op: wire.OpJobs}, entry: collect(func(job wire.Job) {
		busy = busy || job.State == wire.JobRunning
		p.uses.noteUse(box.Task, job.Ended)
	})})
	if err != nil || busy {
		p.uses.noteUse(box.Task, time.Now())
		return err
	}
	p.uses.ifIdle(box.Task, after, func() {
		var slept bool
		if slept, err = sleeper.Sleep(ctx, s, box); slept {
			p.emit(Event{Kind: EventSlept, Task: box.Task, ContainerID: box.ContainerID, Message: "the sandbox was stopped after " + after.String() + " without use; the next command starts it"})
		}
	})
	return err
}
