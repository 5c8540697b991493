package reaper

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/testutil/check"
)

// No test here is parallel: Sweep ends every child of the process.

var sharedReaper = sync.OnceValues(NewReaper)

func testReaper(t *testing.T) *Reaper {
	t.Helper()
	r, err := sharedReaper()
	check.Must(t, err)
	return r
}

func command(argv ...string) Command {
	return Command{Argv: argv, Env: []string{"PATH=" + os.Getenv("PATH")}, User: identity.Identity{UID: os.Geteuid(), GID: os.Getegid()}}
}

// start starts cmd, and returns its pid and a function that waits for its exit.
func start(t *testing.T, cmd Command) (int, func() Exit) {
	t.Helper()
	exited := make(chan Exit, 1)
	cmd.Exited = func(how Exit) { exited <- how }
	pid, err := testReaper(t).Start(cmd)
	check.Must(t, err)
	return pid, func() Exit {
		t.Helper()
		check.Eventually(t, "the exit", func() bool { return len(exited) == 1 })
		return <-exited
	}
}

// leaveChild runs a script that leaves a child behind and writes that child's pid to the file $0.
func leaveChild(t *testing.T, script string, keepGroup bool) int {
	t.Helper()
	file := filepath.Join(t.TempDir(), "pid")
	cmd := command("sh", "-c", script, file)
	cmd.KeepGroup = keepGroup
	_, wait := start(t, cmd)
	check.Equal(t, wait(), Exit{})
	text, err := os.ReadFile(file)
	check.Must(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	check.Must(t, err)
	return pid
}

// exists is true of a zombie too.
func exists(pid int) bool { return syscall.Kill(pid, 0) == nil }

func TestAnExitHasItsCodeOrSignal(t *testing.T) {
	_, wait := start(t, command("sh", "-c", "exit 7"))
	check.Equal(t, wait(), Exit{Code: 7})

	pid, wait := start(t, command("sleep", "1000"))
	check.Must(t, testReaper(t).Signal(pid, syscall.SIGTERM, false))
	check.Equal(t, wait(), Exit{Code: 143, Signal: syscall.SIGTERM})
	check.Must(t, testReaper(t).Signal(pid, 0, true)) // Sent to a pid that is gone, it would fail.
}

func TestChildrenThatEndAtOnceAreEachReportedAfterTheirStart(t *testing.T) {
	const count = 100
	r := testReaper(t)
	var reported atomic.Int32
	var starts sync.WaitGroup
	for i := range count {
		starts.Go(func() {
			var started atomic.Bool
			cmd := command("sh", "-c", "exit "+strconv.Itoa(i))
			cmd.Started = func(int) { started.Store(true) }
			cmd.Exited = func(how Exit) {
				if how.Code != i || !started.Load() {
					t.Errorf("child %d: code %d, start reported: %t", i, how.Code, started.Load())
				}
				reported.Add(1)
			}
			if _, err := r.Start(cmd); err != nil {
				t.Error(err)
			}
		})
	}
	starts.Wait()
	check.Eventually(t, "every exit", func() bool { return reported.Load() == count })
}

func TestTheRestOfAGroupEndsWithItsLeader(t *testing.T) {
	pid := leaveChild(t, `sleep 1000 & echo $! >"$0"`, false)
	check.Eventually(t, "the orphan to be killed and reaped", func() bool { return !exists(pid) })
}

func TestSweepEndsWhatWasKeptEvenIfItIgnoresTERM(t *testing.T) {
	pid := leaveChild(t, `trap '' TERM; sleep 1000 & echo $! >"$0"`, true)
	check.Equal(t, exists(pid), true)
	testReaper(t).Sweep(20 * time.Millisecond)
	check.Eventually(t, "the orphan to be killed and reaped", func() bool { return !exists(pid) })
}

func TestAFailedStartNamesItsCause(t *testing.T) {
	dir := t.TempDir()
	script := func(name, text string, mode os.FileMode) Command {
		check.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), mode))
		return command(filepath.Join(dir, name))
	}
	homeless := command("true")
	homeless.Dir = filepath.Join(dir, "gone")
	for _, c := range []struct {
		cmd   Command
		code  int
		cause string
	}{
		{command("no-such-program"), 127, "not found on PATH"},
		{command(filepath.Join(dir, "missing")), 127, "no such file"},
		{script("crlf", "#!/bin/sh\r\n", 0o755), 127, "Windows line ends"},
		{script("foreign", "#!/no/such/shell\n", 0o755), 127, `the interpreter "/no/such/shell"`},
		{script("closed", "#!/bin/sh\n", 0o644), 126, "chmod +x"},
		{homeless, 126, "gone does not exist"},
	} {
		_, err := testReaper(t).Start(c.cmd)
		check.Equal(t, exitcode.Code(err), c.code)
		check.Contains(t, err.Error(), c.cause)
	}

	_, wait := start(t, script("bare", "exit 9\n", 0o755))
	check.Equal(t, wait(), Exit{Code: 9})
}

func TestSweepReachesAProcessWhoseParentOnlyWaits(t *testing.T) {
	const inner = `trap 'touch "$0.asked"; exit' TERM; echo $$ >"$0"; while :; do sleep 0.05; done`
	file := filepath.Join(t.TempDir(), "pid")
	cmd := command("sh", "-c", `(trap : TERM; sh -c "$1" "$0"; true) & until test -s "$0"; do sleep 0.02; done`, file, inner)
	cmd.KeepGroup = true
	_, wait := start(t, cmd)
	wait()
	testReaper(t).Sweep(check.Timeout)
	_, err := os.Stat(file + ".asked")
	check.Must(t, err)
}
