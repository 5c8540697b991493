package proc

import (
	"bytes"
	"cmp"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// Tree is the session that a process leads or led, and all that descends from its members.
type Tree struct {
	Leader int
	// Born is the leader's start time, which tells it from a later process with its number.
	Born uint64
}

// TreeOf returns the tree of a process that has not been collected yet.
func TreeOf(pid int) Tree {
	p, _ := readProcess(pid)
	return Tree{Leader: pid, Born: p.born}
}

const (
	// termGrace is how long a tree has to clean up before it is killed.
	termGrace = 500 * time.Millisecond
	// killPatience bounds the wait for a process that the kernel does not let go.
	killPatience = 3 * time.Second
	pollInterval = 5 * time.Millisecond
)

// End asks the tree to stop, kills what stays, and returns when it is gone.
func (t Tree) End() {
	known := map[int]uint64{}
	send(t.members(known), syscall.SIGTERM, syscall.SIGCONT)
	for deadline := time.Now().Add(termGrace); time.Now().Before(deadline); time.Sleep(pollInterval) {
		if len(t.members(known)) == 0 {
			return
		}
	}
	for deadline := time.Now().Add(killPatience); time.Now().Before(deadline); time.Sleep(pollInterval) {
		// A stopped process cannot fork, so the second look misses nobody.
		send(t.members(known), syscall.SIGSTOP)
		left := t.members(known)
		if len(left) == 0 {
			return
		}
		send(left, syscall.SIGKILL)
	}
}

func send(targets []process, signals ...syscall.Signal) {
	for _, signal := range signals {
		for _, p := range targets {
			_ = syscall.Kill(p.pid, signal) // It may have just ended.
		}
	}
}

// members returns the tree's living processes, parents first. It remembers them in known, so
// that one which left the session stays a member after its parent has died.
func (t Tree) members(known map[int]uint64) []process {
	all := processes()
	reused := slices.ContainsFunc(all, func(p process) bool { return p.pid == t.Leader && p.born != t.Born })
	var members []process
	found := map[int]bool{}
	for grew := true; grew; {
		grew = false
		for _, p := range all {
			born, seen := known[p.pid]
			if !found[p.pid] && (found[p.parent] || seen && born == p.born || !reused && p.session == t.Leader) {
				found[p.pid], known[p.pid], grew = true, p.born, true
				members = append(members, p)
			}
		}
	}
	return slices.DeleteFunc(members, func(p process) bool { return p.dead })
}

type process struct {
	pid, parent, session int
	born                 uint64
	dead                 bool
}

// scanning keeps many trees that end at once from needing a thread each.
var scanning sync.Mutex

// processes returns all processes, oldest first.
func processes() []process {
	scanning.Lock()
	defer scanning.Unlock()
	entries, _ := os.ReadDir("/proc") // What could be listed is still worth ending.
	var all []process
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if p, ok := readProcess(pid); ok {
				all = append(all, p)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b process) int { return cmp.Or(cmp.Compare(a.born, b.born), a.pid-b.pid) })
	return all
}

func readProcess(pid int) (process, bool) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return process{}, false
	}
	// The name, in brackets, may hold anything. These count from the field after it.
	const state, parent, session, threads, born = 0, 1, 3, 17, 19
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= born {
		return process{}, false
	}
	p := process{pid: pid, dead: fields[state][0] == 'Z' && string(fields[threads]) == "1"}
	p.parent, _ = strconv.Atoi(string(fields[parent]))
	p.session, _ = strconv.Atoi(string(fields[session]))
	p.born, _ = strconv.ParseUint(string(fields[born]), 10, 64)
	return p, true
}
