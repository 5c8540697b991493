package threads

import (
	"os"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

func TestReservedThreadsStay(t *testing.T) {
	const n = 40
	Reserve(n)
	tasks, err := os.ReadDir("/proc/self/task")
	check.Must(t, err)
	check.Equal(t, len(tasks) >= n, true)
}
