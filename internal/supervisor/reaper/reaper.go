// Package reaper starts, signals and reaps the supervisor's children.
//
// One Reaper collects every child, orphans included, so nothing else in the program may wait
// for a process: exec.Cmd would lose the race for its exit status.
package reaper

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// groupGrace bounds the wait for a killed process group to be gone.
const groupGrace = 2 * time.Second

// Exit is how a child ended.
type Exit struct {
	// Code is the exit code, or 128+N after signal N.
	Code   int
	Signal syscall.Signal
}

// Reaper owns the children of this process.
type Reaper struct {
	// spawnMu is shared by those who start and register a child, and held alone to reap: so a
	// child that ends at once is never taken for an orphan.
	spawnMu sync.RWMutex
	// mu is held to reap and to signal: so no signal goes to a pid that may have been reused.
	mu       sync.Mutex
	children map[int]child
	// leftovers holds the children that have ended on a stop while what they started may not have, by pid.
	leftovers map[int]*leftovers
	// moreLeftovers wakes watchLeftovers.
	moreLeftovers chan struct{}
}

type child struct {
	exited    func(Exit)
	keepGroup bool
	// attached is set when it shares our session.
	attached bool
	grace    Grace
}

// NewReaper makes this process the parent of its descendants' orphans and begins to reap.
func NewReaper() (*Reaper, error) {
	if os.Getpid() != 1 {
		if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
			return nil, fmt.Errorf("cannot become a subreaper: %w", err)
		}
	}
	r := &Reaper{children: make(map[int]child), leftovers: make(map[int]*leftovers), moreLeftovers: make(chan struct{}, 1)}
	go r.watchLeftovers()
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for {
			r.reap()
			<-exits
		}
	}()
	return r, nil
}

// reap collects the children that have ended, and reports whether any is left.
func (r *Reaper) reap() (left bool) {
	for {
		deliver, err := r.reapOne()
		switch {
		case errors.Is(err, syscall.EINTR):
		case deliver == nil:
			return err == nil
		default:
			deliver()
		}
	}
}

// reapOne returns what is left to do for one ended child, outside the locks, or nil for none.
func (r *Reaper) reapOne() (deliver func(), err error) {
	r.spawnMu.Lock()
	defer r.spawnMu.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	var status syscall.WaitStatus
	pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
	if pid <= 0 {
		return nil, err
	}
	c, ours := r.children[pid]
	if !ours {
		return func() {}, nil
	}
	delete(r.children, pid)
	exit := Exit{Code: status.ExitStatus()}
	if status.Signaled() {
		exit = Exit{Code: 128 + int(status.Signal()), Signal: status.Signal()}
	}
	if c.grace.Signal != 0 {
		r.awaitLeftoversLocked(pid, c, exit)
		return func() {}, nil
	}
	if c.keepGroup || syscall.Kill(-pid, syscall.SIGKILL) != nil {
		return func() { c.exited(exit) }, nil
	}
	// A restart must not find the old group still holding a port or a lock.
	return func() {
		go func() {
			pollUntil(groupGrace, func() bool { return syscall.Kill(-pid, 0) != nil })
			c.exited(exit)
		}()
	}, nil
}

// Signal signals a child, or its process group. A child that has been reaped is left alone, but KILL
// ends the grace of what it has left.
func (r *Reaper) Signal(pid int, sig syscall.Signal, group bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	c, ours := r.children[pid]
	if !ours {
		if left := r.leftovers[pid]; left != nil && sig == syscall.SIGKILL && time.Now().Before(left.killAt) {
			left.killAt = time.Now()
		}
		return nil
	}
	if sig == syscall.SIGKILL && group {
		c.grace.Timeout = 0
		r.children[pid] = c
	}
	if group {
		_ = syscall.Kill(-pid, sig) // The child may have left its group; it is signalled below.
	}
	err := syscall.Kill(pid, sig)
	if errors.Is(err, syscall.EPERM) {
		return fmt.Errorf("%w: the container lacks the KILL capability; add --cap-add KILL", err)
	}
	return err
}

// pollUntil reports whether done became true within the limit.
func pollUntil(limit time.Duration, done func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := 200 * time.Microsecond; !done(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
