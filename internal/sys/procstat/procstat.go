// Package procstat reads what the kernel says of processes in /proc/PID/stat.
package procstat

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"syscall"
)

// Stat is one process.
type Stat struct {
	PID, Parent, Group, Session int
	// Zombie is set once its main thread has ended. Other threads may still run.
	Zombie bool
	// Busy is set while its main thread runs, or waits for a core or the disk.
	Busy    bool
	Threads int
	// Born is its start time, in clock ticks since boot. It distinguishes a process from a later one with the
	// same pid.
	Born int64
	// OwnTicks is its CPU time, and ChildTicks that of the children that it has waited for.
	OwnTicks, ChildTicks int64
	// Pages is its resident memory.
	Pages int64
}

// Read returns one process.
func Read(pid int) (Stat, error) {
	path := "/proc/" + strconv.Itoa(pid) + "/stat"
	text, err := os.ReadFile(path)
	if err != nil {
		return Stat{}, err
	}
	stat, ok := Parse(text)
	if !ok {
		return Stat{}, fmt.Errorf("%s is cut short", path)
	}
	return stat, nil
}

// Ignores reports whether a process has set a signal to be ignored. It is false for one that has ended.
func Ignores(pid int, sig syscall.Signal) bool {
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	_, text, _ = bytes.Cut(text, []byte("\nSigIgn:\t"))
	text, _, _ = bytes.Cut(text, []byte("\n"))
	mask, err := strconv.ParseUint(string(text), 16, 64)
	return err == nil && mask>>(sig-1)&1 == 1
}

// PIDs returns the id of every visible process, or none if /proc is not mounted.
func PIDs() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// All returns every visible process, or none if /proc is not mounted.
func All() []Stat {
	var all []Stat
	for _, pid := range PIDs() {
		if stat, err := Read(pid); err == nil { // It may have ended.
			all = append(all, stat)
		}
	}
	return all
}

// Parse reads the text of /proc/PID/stat, whose fields are numbered as in proc(5).
func Parse(text []byte) (s Stat, ok bool) {
	// The second field is a name that the process chooses, and may hold spaces and brackets.
	end := bytes.LastIndexByte(text, ')')
	if end < 0 {
		return s, false
	}
	pid, _, _ := bytes.Cut(text, []byte(" "))
	s.PID = int(number(pid))
	field := 2
	for value := range bytes.FieldsSeq(text[end+1:]) {
		switch field++; field {
		case 3:
			s.Zombie, s.Busy = value[0] == 'Z', value[0] == 'R' || value[0] == 'D'
		case 4:
			s.Parent = int(number(value))
		case 5:
			s.Group = int(number(value))
		case 6:
			s.Session = int(number(value))
		case 14, 15:
			s.OwnTicks += number(value)
		case 16, 17:
			s.ChildTicks += number(value)
		case 20:
			s.Threads = int(number(value))
		case 22:
			s.Born = number(value)
		case 24:
			s.Pages = number(value)
			return s, true
		}
	}
	return s, false
}

func number(text []byte) int64 {
	n, _ := strconv.ParseInt(string(text), 10, 64) // The kernel writes only numbers here.
	return max(n, 0)
}
