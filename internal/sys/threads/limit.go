package threads

import (
	"os"
	"strconv"
	"strings"
	"sync"
)

// margin is how many processes others may start between our look at the limit and our new threads.
const margin = 16

// cgroups are the folders in which a container sees its process limit, under cgroup v2 and v1.
var cgroups = []string{"/sys/fs/cgroup", "/sys/fs/cgroup/pids"}

// pool is how many threads ReserveWithinLimit was asked for.
var pool struct {
	sync.Mutex
	size int
}

// ReserveWithinLimit is Reserve, but takes at most a third of the process limit, which is the services' too.
func ReserveWithinLimit(n int) {
	pool.Lock()
	defer pool.Unlock()
	pool.size = n
	if limit, ok := readCount("pids.max"); ok {
		n = min(n, limit/3)
	}
	Reserve(n)
}

// Replace makes up for a reserved thread that is stuck in the kernel. Near the process limit it does nothing
// and returns false: the caller must then not block one more thread.
func Replace() bool {
	pool.Lock()
	defer pool.Unlock()
	if limit, ok := readCount("pids.max"); ok {
		if used, ok := readCount("pids.current"); !ok || limit-used < pool.size+margin {
			return false
		}
	}
	Reserve(pool.size)
	return true
}

func readCount(name string) (int, bool) {
	for _, dir := range cgroups {
		text, _ := os.ReadFile(dir + "/" + name) // A missing file is no limit, as is "max".
		if count, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
			return count, true
		}
	}
	return 0, false
}
