package sandboxcmd

import (
	"context"
	"errors"
	"syscall"
	"time"

	"hermes-supervisor/internal/sys/exitcode"
)

// StuckTimeout is how long an interrupted command may go on waiting to write to a pipe that nobody reads.
const StuckTimeout = 5 * time.Second

// Await returns what run does, unless that outlasts ctx by StuckTimeout.
func Await(ctx context.Context, run func() error) error {
	ended := make(chan error, 1)
	go func() { ended <- run() }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-ended:
		return err
	case <-time.After(StuckTimeout):
		return ctx.Err()
	}
}

// These have the values of their namesakes in package sandbox.
const (
	codeLost       = "command_lost"
	codeBadWorkdir = "bad_workdir"

	exitTimeout     = 124
	exitSandbox     = 125
	exitBadWorkdir  = 126
	exitInterrupted = 130
)

// Ended returns this program's exit status after a sandbox command that ran to its end or its timeout.
func Ended(exitCode int, timedOut bool) error {
	if timedOut {
		return exitcode.Errorf(exitTimeout, "the command timed out and was ended; give it longer with --timeout, or use --background")
	}
	return exitcode.Silently(exitCode)
}

// Failed returns the exit status after any other. code is the error's sandbox.Code.
func Failed(err error, code string) error {
	switch {
	case errors.Is(err, syscall.EPIPE) && code != codeLost:
		return exitcode.Silently(128 + int(syscall.SIGPIPE))
	case errors.Is(err, context.Canceled):
		return exitcode.With(exitInterrupted, err)
	case code == codeBadWorkdir:
		return exitcode.With(exitBadWorkdir, err)
	}
	return exitcode.With(exitSandbox, err)
}
