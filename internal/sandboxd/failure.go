package sandboxd

import (
	"errors"
	"fmt"
	"syscall"

	"hermes-supervisor/internal/sandbox/wire"
)

func failure(err error) *wire.FailureError {
	if known, ok := errors.AsType[*wire.FailureError](err); ok {
		return known
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	return failuref(errno, "%v", err)
}

func failuref(errno syscall.Errno, format string, args ...any) *wire.FailureError {
	return &wire.FailureError{Errno: errno, Message: fmt.Sprintf("%.2000s", fmt.Sprintf(format, args...))}
}

// cause strips an error down to the system's reason, for a message that names the path itself.
func cause(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}

func cannotStart(err error) *wire.FailureError {
	switch {
	case errors.Is(err, syscall.EAGAIN):
		return failuref(0, "cannot start the command: the sandbox is at its process limit; kill a job, raise terminal.container_pids, or reset the sandbox")
	case errors.Is(err, syscall.ENOMEM):
		return failuref(0, "cannot start the command: the sandbox is at its memory limit; kill a job, raise terminal.container_memory, or reset the sandbox")
	case errors.Is(err, syscall.E2BIG):
		return failuref(syscall.E2BIG, "cannot start the command: its variables are too large (128 kB each at most); pass the data on stdin or in a file")
	}
	return failuref(0, "cannot start the command: %v", err)
}
