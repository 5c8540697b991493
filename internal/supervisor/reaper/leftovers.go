package reaper

import (
	"maps"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sys/procstat"
)

// Grace is what a child's leftovers get once the child has ended: Signal, and KILL after Timeout. Its
// leftovers are the rest of its session. A process that has made a session of its own means to stay.
type Grace struct {
	Signal  syscall.Signal
	Timeout time.Duration
}

// leftovers is a child whose exit is held back until the rest of its session has ended.
type leftovers struct {
	child
	exit      Exit
	killAt    time.Time
	signalled bool
}

// Stopping says that a child is about to be asked to end, so that its leftovers get a grace.
func (r *Reaper) Stopping(pid int, grace Grace) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c, ours := r.children[pid]; ours {
		c.grace = grace
		r.children[pid] = c
	}
}

func (r *Reaper) awaitLeftoversLocked(pid int, c child, exit Exit) {
	r.leftovers[pid] = &leftovers{child: c, exit: exit, killAt: time.Now().Add(c.grace.Timeout)}
	select {
	case r.moreLeftovers <- struct{}{}:
	default:
	}
}

// watchLeftovers serves all leftovers with one look at /proc for each round, however many services stop
// at once. It runs until the process ends.
func (r *Reaper) watchLeftovers() {
	const firstPause, maxPause = 200 * time.Microsecond, 20 * time.Millisecond
	var next <-chan time.Time
	for pause := firstPause; ; {
		select {
		case <-r.moreLeftovers:
			pause = firstPause
		case <-next:
			pause = min(2*pause, maxPause)
		}
		if next = nil; r.checkLeftovers() {
			next = time.After(pause)
		}
	}
}

// checkLeftovers signals what is due, delivers the exits that are complete, and reports whether any remains.
func (r *Reaper) checkLeftovers() (remain bool) {
	r.mu.Lock()
	round := maps.Clone(r.leftovers)
	r.mu.Unlock()
	sessions := listSessions()
	for pid, left := range round {
		if r.step(pid, left, left.members(pid, sessions), left.ignoring(sessions[pid])) {
			left.exited(left.exit)
		} else {
			remain = true
		}
	}
	return remain
}

// step moves one child's leftovers on, and reports whether the wait for them is over.
func (r *Reaper) step(pid int, left *leftovers, members, ignoring []int) (over bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	send := func(sig syscall.Signal) {
		_ = syscall.Kill(-pid, sig) // Those that have ended meanwhile need no signal.
		for _, member := range members {
			_ = syscall.Kill(member, sig)
		}
	}
	_, reused := r.children[pid]
	switch overdue := time.Since(left.killAt); {
	case reused, len(members) == 0 && syscall.Kill(-pid, 0) != nil, overdue > groupGrace:
		if r.leftovers[pid] == left {
			delete(r.leftovers, pid)
		}
		return true
	case overdue >= 0:
		send(syscall.SIGKILL)
	case !left.signalled:
		// Only once: what a process starts in order to clean up must not get the signal.
		left.signalled = true
		send(left.grace.Signal)
		for _, other := range ignoring {
			_ = syscall.Kill(other, syscall.SIGTERM)
		}
		send(syscall.SIGCONT)
	}
	return false
}

// ignoring returns those of a session that need TERM because they ignore the signal that is due. A shell has
// its background jobs ignore INT and QUIT, so they would sit out the timeout and get only KILL.
func (l *leftovers) ignoring(session []int) []int {
	if l.signalled || l.grace.Signal == syscall.SIGTERM {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(session), func(pid int) bool { return !procstat.Ignores(pid, l.grace.Signal) })
}

// members returns the leftovers of the child pid that are outside its process group, where a shell with
// job control or timeout(1) puts them.
func (l *leftovers) members(pid int, sessions map[int][]int) (members []int) {
	candidates := sessions[pid]
	if l.attached {
		// Services have sessions of their own, so our descendants in this one are all the command's.
		own, _ := unix.Getsid(0) // It cannot fail for the caller.
		candidates = slices.DeleteFunc(descendants(procstat.All()), func(other int) bool { return !slices.Contains(sessions[own], other) })
	}
	for _, other := range candidates {
		if group, err := unix.Getpgid(other); err == nil && group != pid {
			members = append(members, other)
		}
	}
	return members
}

// listSessions returns the processes of each session. It reads no file, which keeps it fast among thousands.
func listSessions() map[int][]int {
	sessions := make(map[int][]int)
	for _, pid := range procstat.PIDs() {
		if session, err := unix.Getsid(pid); err == nil {
			sessions[session] = append(sessions[session], pid)
		}
	}
	return sessions
}

// descendants returns those of all that are below this process.
func descendants(all []procstat.Stat) []int {
	children := make(map[int][]int)
	for _, p := range all {
		children[p.Parent] = append(children[p.Parent], p.PID)
	}
	found := []int{os.Getpid()}
	for i := 0; i < len(found); i++ {
		parent := found[i]
		found = append(found, children[parent]...)
		delete(children, parent) // A pid that was reused during the listing must not make a cycle.
	}
	return found[1:]
}
