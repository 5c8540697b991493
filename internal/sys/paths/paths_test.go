package paths

import (
	"os"
	"syscall"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

func TestAProcessWithNoFreeDescriptorStillFindsIsolation(t *testing.T) {
	run := RunDir(t.TempDir())
	check.Equal(t, isVacant(run), true)
	check.Must(t, os.Mkdir(run.Isolation(), 0o755))

	var limit syscall.Rlimit
	check.Must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	check.Must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))
	vacant := isVacant(run)
	check.Must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
	check.Equal(t, vacant, false)
}
