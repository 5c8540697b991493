package reaper

import (
	"os"
	"runtime"
	"strconv"
	"strings"

	"hermes-supervisor/internal/sys/threads"
)

// ReserveThreads has the runtime make its threads now. A Go program dies when it needs one
// more and the process limit is reached; idle threads are kept and reused. blocking is how
// many the program holds in system calls at most.
func ReserveThreads(blocking int) {
	count := runtime.GOMAXPROCS(0) + blocking
	if limit, ok := processLimit(); ok {
		count = min(count, limit/3) // Threads count against the limit, which is the services' too.
	}
	threads.Reserve(count)
}

func processLimit() (int, bool) {
	for _, path := range []string{"/sys/fs/cgroup/pids.max", "/sys/fs/cgroup/pids/pids.max"} {
		text, _ := os.ReadFile(path) // A missing file is no limit, as is "max".
		if limit, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
			return limit, true
		}
	}
	return 0, false
}
