package tools

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sys/exitcode"
)

const (
	parentName = "s6-supervise"
	// parentCommand carries the run script's argv, one word a line, so that ps shows only the service's name.
	parentCommand = "S6_SUPERVISE_COMMAND"
)

// beParent runs a service's run script below a process that ps shows as `s6-supervise NAME`, where some
// scripts read their service's name. It passes signals on, and ends as the script does.
func beParent(args []string) error {
	command, renamed := os.LookupEnv(parentCommand)
	switch {
	case len(args) > 1:
		self, err := os.Executable()
		if err != nil {
			return err
		}
		return syscall.Exec(self, []string{parentName, args[0]}, append(os.Environ(), parentCommand+"="+strings.Join(args[1:], "\n")))
	case !renamed:
		return errUsage
	}
	_ = os.Unsetenv(parentCommand)                             // It fails for no name.
	_ = os.WriteFile("/proc/self/comm", []byte(parentName), 0) // The arguments say the same.
	signals := make(chan os.Signal, 32)
	signal.Notify(signals)
	argv := strings.Split(command, "\n")
	script := exec.Command(argv[0], argv[1:]...) //nolint:noctx // It lasts as long as this process.
	script.Stdin, script.Stdout, script.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := script.Start(); err != nil {
		return exitcode.With(exitcode.NotExecutable, err)
	}
	go func() {
		for sig := range signals {
			if sig != syscall.SIGCHLD && sig != syscall.SIGURG { // These are about this process itself.
				_ = script.Process.Signal(sig) // The script may have ended.
			}
		}
	}()
	err := script.Wait()
	failure, failed := errors.AsType[*exec.ExitError](err)
	if !failed {
		return err
	}
	if status, ok := failure.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		dieOf(status.Signal())
	}
	return exitcode.Silently(failure.ExitCode())
}

// dieOf ends this process by a signal. Go keeps its own handler for most signals even after signal.Reset.
func dieOf(sig syscall.Signal) {
	const maskSize = 8
	var byDefault [4]uint64
	_ = unix.Setrlimit(unix.RLIMIT_CORE, new(unix.Rlimit))                                                                  // The script's core file is the one to keep.
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&byDefault)), 0, maskSize, 0, 0) // KILL has no handler.
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), sig)                                                                        // It does not return.
}
