package sandboxd

import (
	"maps"
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	// spareDelay keeps the making of a spare out of the way of the last command's answer.
	spareDelay = 10 * time.Millisecond
	// spareLife is how long a spare waits, so that an idle sandbox holds no shell and no secrets in one.
	spareLife = time.Minute
)

// spare is a shell started ahead of the next command, since a shell's start-up is most of what a
// short command costs. It is used only by a command that would have started just the same one.
type spare struct {
	mu     sync.Mutex
	child  *child
	launch launch
	// timer makes the shell or, once there is one, ends it.
	timer *time.Timer
}

// prepareSpare has a shell started soon, unless a command comes first.
func (s *server) prepareSpare(l launch) {
	if l.env["BASH_ENV"] != "" {
		return // That file runs as the shell starts, which must be when the command does.
	}
	sp := &s.spare
	sp.mu.Lock()
	defer sp.mu.Unlock()
	sp.dropLocked()
	sp.afterLocked(spareDelay, func() {
		if !s.limits.Crowded() {
			sp.launch = l
			sp.child, _ = s.spawn(l) // The next command meets the same trouble, and reports it.
			sp.afterLocked(spareLife, sp.dropLocked)
		}
	})
}

// shellFor returns the spare shell if it fits, and a new one otherwise.
func (s *server) shellFor(l launch) (*child, error) {
	if c := s.spare.take(l); c != nil {
		return c, nil
	}
	return s.spawn(l)
}

func (sp *spare) take(l launch) *child {
	sp.mu.Lock()
	defer sp.mu.Unlock()
	defer sp.dropLocked()
	c := sp.child
	if c == nil || !sp.launch.equal(l) || !c.current(l.dir) {
		return nil
	}
	sp.child = nil
	return c
}

// afterLocked calls f, with the lock held, unless dropLocked or afterLocked is called first.
func (sp *spare) afterLocked(wait time.Duration, f func()) {
	var timer *time.Timer
	timer = time.AfterFunc(wait, func() {
		sp.mu.Lock()
		defer sp.mu.Unlock()
		if sp.timer == timer {
			f()
		}
	})
	sp.timer = timer
}

func (sp *spare) dropLocked() {
	if sp.timer != nil {
		sp.timer.Stop()
	}
	if sp.child != nil {
		go sp.child.close()
	}
	sp.child, sp.launch, sp.timer = nil, launch{}, nil
}

func (l launch) equal(other launch) bool {
	return l.dir == other.dir && l.login == other.login && l.terminal == other.terminal &&
		l.stdin == other.stdin && l.stdout == other.stdout && l.stderr == other.stderr && maps.Equal(l.env, other.env)
}

// current says whether a waiting shell lives, and is in what dir now names.
func (c *child) current(dir string) bool {
	select {
	case <-c.process.Exited:
		return false
	default:
	}
	pid := c.process.Tree.Leader
	its, itsErr := os.Stat(procPath(pid, "cwd"))
	named, namedErr := os.Stat(dir)
	// A job may have stopped it; otherwise CONT does nothing.
	return itsErr == nil && namedErr == nil && os.SameFile(its, named) && syscall.Kill(pid, syscall.SIGCONT) == nil
}
