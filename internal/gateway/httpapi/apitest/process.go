package apitest

import (
	"fmt"
	"os"
	"testing"

	"go.uber.org/goleak"

	"hermes-supervisor/internal/sandbox/sandboxtest"
	"hermes-supervisor/internal/testutil/check"
)

// Main runs the tests of a package that uses sandboxtest, and fails if they leak a goroutine.
func Main(m *testing.M) {
	code := sandboxtest.Main(m)
	if err := goleak.Find(); code == 0 && err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// Lingers is a command that records its child's pid in the file "pid", and waits for that child.
const Lingers = "sleep 1000 & echo $! > pid.new; mv pid.new pid; wait"

// AwaitLingering waits until Lingers runs in a local workspace. It returns a function that waits for the
// child to end.
func AwaitLingering(t testing.TB, workspace string) (awaitGone func()) {
	t.Helper()
	var pid int
	check.Eventually(t, "the command to start", func() bool {
		text, _ := os.ReadFile(workspace + "/pid")
		_, err := fmt.Sscan(string(text), &pid)
		return err == nil
	})
	check.Must(t, os.Remove(workspace+"/pid"))
	return func() {
		t.Helper()
		check.Eventually(t, "the command's child to end", func() bool {
			// A zombie has no command line either.
			line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
			return len(line) == 0
		})
	}
}
