package local_test

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/drivertest"
	"hermes-supervisor/internal/sandbox/backend/local"
	"hermes-supervisor/internal/sandbox/sandboxtest"
	"hermes-supervisor/internal/testutil/check"
)

func TestMain(m *testing.M) { os.Exit(sandboxtest.Main(m)) }

func TestConformance(t *testing.T) {
	t.Setenv("SUPERVISOR_RUN_DIR", t.TempDir())
	drivertest.Run(t, drivertest.Subject{Kind: local.Kind(), Sandboxd: sandboxtest.Sandboxd(), Destroy: killSandboxd})
}

func killSandboxd(t *testing.T, service sandbox.Service, box sandbox.Sandbox) {
	var out strings.Builder
	_, err := service.Exec(t.Context(), sandbox.Command{Task: box.Task, Line: "echo $PPID"}, sandbox.Streams{Stdout: &out})
	check.Must(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(out.String()))
	check.Must(t, err)
	check.Must(t, syscall.Kill(pid, syscall.SIGKILL))
	check.Eventually(t, "the end of sandboxd", func() bool {
		stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
		return err != nil || strings.Contains(string(stat), ") Z ")
	})
}
