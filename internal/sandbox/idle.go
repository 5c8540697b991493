package sandbox

import (
	"cmp"
	"fmt"
	"time"

	"hermes-supervisor/internal/sandbox/settings"
)

// maxStreamIdle is the longest that an unused stream stays open. Each costs buffers and goroutines
// here, in the engine and in the sandbox.
const maxStreamIdle = 5 * time.Minute

// startIdleTimersLocked is for a task that has a sandbox and has just lost its last user.
func (p *Pool) startIdleTimersLocked(t *task, s settings.Settings) {
	after := min(cmp.Or(s.Lifetime, maxStreamIdle), maxStreamIdle)
	t.idle = append(t.idle, time.AfterFunc(after, func() { p.closeIdleStream(t) }))
	if !s.PersistAcrossProcesses && s.Lifetime > 0 {
		t.idle = append(t.idle, time.AfterFunc(s.Lifetime, func() { p.removeIdle(t.name) }))
	}
}

func (t *task) stopIdleTimersLocked() {
	for _, timer := range t.idle {
		timer.Stop()
	}
	t.idle = t.idle[:0]
}

// closeIdleStream leaves the sandbox, its jobs and its shell as they are. The task stays in the pool, so
// that its next command can be told of a loss, unless the pool holds more tasks than can exist.
func (p *Pool) closeIdleStream(t *task) {
	var l *link
	p.mu.Lock()
	if t.users == 0 && !t.hasNetwork() {
		l = t.swapLink(nil)
		if len(p.tasks) > MaxTasks && p.tasks[t.name] == t {
			delete(p.tasks, t.name)
		}
	}
	p.mu.Unlock()
	if l != nil {
		l.retire()
	}
}

// removeIdle removes a sandbox that is not persisted, unless a job runs in it.
func (p *Pool) removeIdle(name string) {
	s, backend, err := p.load()
	if err != nil || s.PersistAcrossProcesses {
		return
	}
	t, err := p.enter(name)
	if err != nil {
		return
	}
	defer p.leave(t, s)
	// A sandbox that cannot be asked may be running a job. Leaving the task starts the timer for another try.
	jobs, err := p.Jobs(p.ctx, name)
	if err != nil || AnyRunning(jobs) || t.lock(p.ctx) != nil {
		return
	}
	defer t.unlock()
	p.mu.Lock()
	alone := t.users == 1
	p.mu.Unlock()
	message := fmt.Sprintf("the sandbox was removed after %s without use, as it is not persisted; the shell's state and installed packages went with it", s.Lifetime)
	if alone && p.remove(p.ctx, t, s, backend, false, message) == nil {
		t.addNotice(message)
	}
}
