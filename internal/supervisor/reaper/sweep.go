package reaper

import (
	"os"
	"slices"
	"syscall"
	"time"

	"hermes-supervisor/internal/sys/procstat"
)

// Sweep ends the descendants that outlived their services: TERM, then KILL after grace. All that
// exist at first get TERM at once, since a parent may wait for its child without passing it on. One that is
// started later, as part of a clean-up, gets it only when its parent has ended.
func (r *Reaper) Sweep(grace time.Duration) {
	asked := make(map[int]bool)
	ask := func(pid int) {
		if !asked[pid] {
			asked[pid] = true
			_ = syscall.Kill(pid, syscall.SIGTERM) // KILL follows whatever comes of these.
			_ = syscall.Kill(pid, syscall.SIGCONT)
		}
	}
	if !r.reap() {
		return
	}
	for _, pid := range descendants(slices.DeleteFunc(procstat.All(), isInstance)) {
		ask(pid)
	}
	if !pollUntil(grace, func() bool { return r.sweepOnce(ask) }) {
		pollUntil(groupGrace, func() bool {
			return r.sweepOnce(func(pid int) { _ = syscall.Kill(pid, syscall.SIGKILL) })
		})
	}
}

// sweepOnce passes each child to end, and reports whether there was none but Apptainer's instances.
func (r *Reaper) sweepOnce(end func(pid int)) bool {
	if !r.reap() {
		return true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	var spared, ended bool
	for _, p := range procstat.All() { // Without /proc, the end of the container is the sweep.
		if isInstance(p) {
			spared = true
		} else if p.Parent == os.Getpid() {
			ended = true
			end(p.PID)
		}
	}
	return spared && !ended
}
