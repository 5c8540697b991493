package sandboxd

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"hermes-supervisor/internal/sandbox/wire"
)

// A server of any release is judged from outside, by the files that it has open.

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// runsCurrentProgram is also true of a process that cannot be looked at, which is best left alone.
func runsCurrentProgram(at place, pid int) bool {
	program, _ := at.program() // Without it, Stat fails.
	theirs, theirErr := os.Stat(procPath(pid, "exe"))
	ours, ourErr := os.Stat(program)
	return theirErr != nil || ourErr != nil || os.SameFile(theirs, ours)
}

// openFiles maps the path in /proc of each of a process's descriptors to what it leads to.
func openFiles(pid int) map[string]string {
	files := map[string]string{}
	entries, _ := os.ReadDir(procPath(pid, "fd")) // A process that has ended has none.
	for _, entry := range entries {
		path := procPath(pid, "fd/"+entry.Name())
		if target, err := os.Readlink(path); err == nil {
			files[path] = strings.TrimSuffix(target, " (deleted)")
		}
	}
	return files
}

// leaveTimeout is how long the server gets to notice that a client has just left.
const leaveTimeout = 250 * time.Millisecond

// becomesIdle says whether a server has no job, no terminal, and no client but this process. A
// command in the foreground ends with its client.
func becomesIdle(pid int) bool {
	const ownSockets = 2 // Its listener, and this process's connection.
	for deadline := time.Now().Add(leaveTimeout); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		sockets := 0
		for _, target := range openFiles(pid) {
			switch {
			case strings.HasPrefix(target, "socket:"):
				sockets++
			case filepath.Base(target) == "ptmx": // A terminal cannot be opened again, so it cannot be handed over.
				return false
			case filepath.Base(filepath.Dir(target)) == jobsName && strings.HasSuffix(target, ".out") && !hasEnded(target):
				return false
			}
		}
		if sockets == ownSockets {
			return true
		}
	}
	return false
}

// hasEnded says whether the job with this output file is on record as having ended. With no record,
// as on a full disk, it may be running.
func hasEnded(output string) bool {
	var record wire.Job
	data, err := os.ReadFile(strings.TrimSuffix(output, ".out") + ".json")
	return err == nil && json.Unmarshal(data, &record) == nil && record.State != wire.JobRunning
}
