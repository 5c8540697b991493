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
	// earlyLife is how long a command may run, and the spare that was started beside it still count as new.
	earlyLife = 100 * time.Millisecond
)

// spare is a shell started ahead of the next command, since a shell's start-up is most of what a
// short command costs. It is used only by a command that would have started just the same one.
type spare struct {
	mu     sync.Mutex
	child  *child
	launch launch
	// timer makes the shell or, once there is one, ends it.
	timer *time.Timer
	// last is what the last command left for the next one, and lastEnd when.
	last    launch
	lastEnd time.Time
	// streak is set when that was the same as the command before it had left.
	streak bool
}

// prepareSpare is for the end of a command. It has a shell started soon, unless a command comes first. One that is
// there already stays only after a success, since a command that kills shells may have hit it too.
func (s *server) prepareSpare(l launch, succeeded bool) {
	sp := &s.spare
	sp.mu.Lock()
	defer sp.mu.Unlock()
	sp.streak, sp.last, sp.lastEnd = succeeded && sp.last.equal(l), l, time.Now()
	if sp.child != nil && succeeded && sp.launch.equal(l) {
		sp.afterLocked(spareLife, sp.dropLocked)
		return
	}
	s.startSpareLocked(l, spareDelay, spareLife)
}

// overlapSpare is for the start of a command. Commands that come back to back leave no pause in which to start a
// shell. So while they change nothing, the next one's starts as this one runs.
func (s *server) overlapSpare(l launch) {
	sp := &s.spare
	sp.mu.Lock()
	defer sp.mu.Unlock()
	if sp.streak && time.Since(sp.lastEnd) < spareDelay && sp.last.equal(l) {
		s.startSpareLocked(l, 0, earlyLife)
	}
}

func (s *server) startSpareLocked(l launch, delay, life time.Duration) {
	sp := &s.spare
	sp.dropLocked()
	if l.env["BASH_ENV"] != "" {
		return // That file runs as the shell starts, which must be when the command does.
	}
	sp.afterLocked(delay, func() {
		if !s.limits.Crowded() {
			sp.launch = l
			sp.child, _ = s.spawn(l) // The next command meets the same trouble, and reports it.
			sp.afterLocked(life, sp.dropLocked)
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
	if sp.timer != nil {
		sp.timer.Stop()
	}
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

// current says whether a waiting shell lives, is the one that would be started now, and is in what dir now names.
func (c *child) current(dir string) bool {
	select {
	case <-c.process.Exited:
		return false
	default:
	}
	if path, _ := findShell(); path != c.shell {
		return false
	}
	pid := c.process.Tree.Leader
	its, itsErr := os.Stat(procPath(pid, "cwd"))
	named, namedErr := os.Stat(dir)
	// A job may have stopped it; otherwise CONT does nothing.
	return itsErr == nil && namedErr == nil && os.SameFile(its, named) && syscall.Kill(pid, syscall.SIGCONT) == nil
}
