package proc

import (
	"cmp"
	"slices"
	"sync"
	"syscall"
	"time"

	"hermes-supervisor/internal/sys/procstat"
)

// Tree is the session that a process leads or led, and all that descends from its members.
type Tree struct {
	Leader int
	// Born is the leader's start time, which tells it from a later process with its number.
	Born int64
}

// TreeOf returns the tree of a process that has not been collected yet.
func TreeOf(pid int) Tree {
	p, _ := procstat.Read(pid)
	return Tree{Leader: pid, Born: p.Born}
}

const (
	// termGrace is how long a tree has to clean up before it is killed.
	termGrace = 500 * time.Millisecond
	// killTimeout bounds the wait for a process that the kernel does not let go.
	killTimeout  = 3 * time.Second
	pollInterval = 5 * time.Millisecond
)

// End asks the tree to stop, kills what stays, and returns when it is gone.
func (t Tree) End() { t.end(map[int]int64{}) }

// Remember returns an End that also finds today's members after the leader has gone.
func (t Tree) Remember() (end func()) {
	known := map[int]int64{}
	t.members(known)
	return func() { t.end(known) }
}

func (t Tree) end(known map[int]int64) {
	send(t.members(known), syscall.SIGTERM, syscall.SIGCONT)
	for deadline := time.Now().Add(termGrace); time.Now().Before(deadline); time.Sleep(pollInterval) {
		if len(t.members(known)) == 0 {
			return
		}
	}
	for deadline := time.Now().Add(killTimeout); time.Now().Before(deadline); time.Sleep(pollInterval) {
		// A stopped process cannot fork, so the second look misses none.
		send(t.members(known), syscall.SIGSTOP)
		left := t.members(known)
		if len(left) == 0 {
			return
		}
		send(left, syscall.SIGKILL)
	}
}

// Members returns the tree's living processes.
func (t Tree) Members() []procstat.Stat { return t.members(map[int]int64{}) }

func send(targets []procstat.Stat, signals ...syscall.Signal) {
	for _, signal := range signals {
		for _, p := range targets {
			_ = syscall.Kill(p.PID, signal) // It may have just ended.
		}
	}
}

// members returns the tree's living processes, parents first. It remembers them in known, so
// that one which left the session stays a member after its parent has died.
func (t Tree) members(known map[int]int64) []procstat.Stat {
	all := processes()
	reused := slices.ContainsFunc(all, func(p procstat.Stat) bool { return p.PID == t.Leader && p.Born != t.Born })
	var members []procstat.Stat
	found := map[int]bool{}
	for grew := true; grew; {
		grew = false
		for _, p := range all {
			born, seen := known[p.PID]
			if !found[p.PID] && (found[p.Parent] || seen && born == p.Born || !reused && p.Session == t.Leader) {
				found[p.PID], known[p.PID], grew = true, p.Born, true
				members = append(members, p)
			}
		}
	}
	return slices.DeleteFunc(members, func(p procstat.Stat) bool { return p.Zombie && p.Threads == 1 })
}

// scan is the last reading of /proc. Trees that end at once share readings, so that they need
// neither a thread nor a pass over all processes each.
var scan struct {
	sync.Mutex
	began time.Time
	found []procstat.Stat
}

// processes returns all processes, oldest first, from a reading that began after the call. The
// caller must not change them.
func processes() []procstat.Stat {
	called := time.Now()
	scan.Lock()
	defer scan.Unlock()
	if scan.began.After(called) {
		return scan.found
	}
	scan.began = time.Now()
	all := procstat.All()
	slices.SortStableFunc(all, func(a, b procstat.Stat) int { return cmp.Or(cmp.Compare(a.Born, b.Born), a.PID-b.PID) })
	scan.found = all
	return all
}
