package proc

import (
	"bytes"
	"os"
	"strconv"
)

// Limits reads the sandbox's own cgroup, of either version. The zero value, like a cgroup
// without the controllers, reports that no limit is ever hit.
type Limits struct {
	pidEvents, pidsNow, pidsMax, memoryEvents *os.File
}

// OpenLimits opens the cgroup that is mounted at root.
func OpenLimits(root string) Limits {
	open := func(version2, version1 string) *os.File {
		file, err := os.Open(root + "/" + version2)
		if err != nil {
			file, _ = os.Open(root + "/" + version1)
		}
		return file
	}
	return Limits{
		pidEvents:    open("pids.events", "pids/pids.events"),
		pidsNow:      open("pids.current", "pids/pids.current"),
		pidsMax:      open("pids.max", "pids/pids.max"),
		memoryEvents: open("memory.events", "memory/memory.oom_control"),
	}
}

// Hits counts the times that each limit was hit.
type Hits struct{ Processes, Memory int }

// Hits returns the counts so far.
func (l Limits) Hits() Hits {
	return Hits{Processes: number(l.pidEvents, "max "), Memory: number(l.memoryEvents, "oom_kill ")}
}

// headroom is the room that a new client and its command need.
const headroom = 24

// Crowded says whether there are too many processes for the sandbox to be usable.
func (l Limits) Crowded() bool {
	limit := number(l.pidsMax, "")
	return limit > 0 && number(l.pidsNow, "")+headroom > limit
}

// number returns the number on the first line that starts with prefix, or zero.
func number(file *os.File, prefix string) int {
	var buffer [256]byte
	n, _ := file.ReadAt(buffer[:], 0) // A short file gives an error along with its content.
	for line := range bytes.Lines(buffer[:n]) {
		if digits, ok := bytes.CutPrefix(line, []byte(prefix)); ok {
			value, _ := strconv.Atoi(string(bytes.TrimSpace(digits)))
			return value
		}
	}
	return 0
}
