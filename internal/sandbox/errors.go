package sandbox

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/text/truncate"
)

// Code names a kind of failure. Codes are part of the HTTP API, so they never change.
type Code string

// The kinds of failure.
const (
	CodeInvalid      Code = "invalid_request"
	CodeBadSettings  Code = "bad_settings"
	CodeNoEngine     Code = "engine_unavailable"
	CodeNoImage      Code = "image_unavailable"
	CodeFailed       Code = "sandbox_failed"
	CodeLost         Code = "command_lost" // It may have started, and is not run again.
	CodeBadWorkdir   Code = "bad_workdir"
	CodeTooManyTasks Code = "too_many_tasks"
	CodeTooLarge     Code = "too_large"
	CodeClosed       Code = "shutting_down"
	CodeNoSandbox    Code = "no_sandbox"
	CodeNoInput      Code = "no_input"
	CodeNoTerminal   Code = "no_terminal"
	CodeNotFound     Code = "not_found"
	CodePermission   Code = "permission_denied"
	CodeIsFolder     Code = "is_a_folder"
	CodeNotFolder    Code = "not_a_folder"
	CodeNotEmpty     Code = "folder_not_empty"
	CodeNoSpace      Code = "no_space"
	CodePortClosed   Code = "port_closed"
	CodePortFailed   Code = "port_failed" // Something listens, but the connection broke or got no answer.
	CodeNoListener   Code = "api_not_listening"
	CodeTooManyLinks Code = "too_many_links"
	CodeExists       Code = "already_exists"
	CodeDamaged      Code = "checkpoint_damaged"
	CodeStoreFull    Code = "checkpoint_limit"
	CodeMismatch     Code = "patch_mismatch"
	CodePaused       Code = "profile_paused"
	CodeOutdated     Code = "sandbox_outdated" // Its sandboxd lacks the operation, and is too busy to be replaced.
)

// Error is a failure with a code for programs and a message for people.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	cause   error
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error { return e.cause }

// Errorf is fmt.Errorf with a code.
func Errorf(code Code, format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	return &Error{Code: code, Message: err.Error(), cause: err}
}

// CodeOf returns an error's code: none for nil, and CodeFailed for an error without one.
func CodeOf(err error) Code {
	if err == nil {
		return ""
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return CodeFailed
}

// ExitCode is the exit code that stands for an error from Exec.
func ExitCode(err error) int {
	switch {
	case errors.Is(err, context.Canceled):
		return ExitInterrupted
	case CodeOf(err) == CodeBadWorkdir:
		return ExitBadWorkdir
	}
	return ExitSandbox
}

// errorFrom gives one of sandboxd's failures its code.
func errorFrom(failure wire.FailureError) error {
	code := CodeFailed
	switch failure.Errno {
	case syscall.ENOENT:
		code = CodeNotFound
	case syscall.EACCES, syscall.EPERM, syscall.EROFS, syscall.EBUSY:
		code = CodePermission
	case syscall.EISDIR:
		code = CodeIsFolder
	case syscall.ENOTDIR, syscall.EEXIST:
		code = CodeNotFolder
	case syscall.ENOTEMPTY:
		code = CodeNotEmpty
	case syscall.ENOSPC, syscall.EDQUOT:
		code = CodeNoSpace
	case syscall.ECONNREFUSED:
		code = CodePortClosed
	case syscall.ECONNRESET:
		code = CodePortFailed
	case syscall.E2BIG, syscall.EFBIG:
		code = CodeTooLarge
	case syscall.EINVAL, syscall.ELOOP, syscall.ENAMETOOLONG, syscall.ENXIO:
		code = CodeInvalid
	default:
	}
	if failure.NoInput {
		code = CodeNoInput
	}
	if failure.BadWorkdir {
		code = CodeBadWorkdir
	}
	return &Error{Code: code, Message: oneLine(failure.Message)}
}

// oneLine makes a sandbox's text fit for a message or a log.
func oneLine(text string) string { return truncate.OneLine(truncate.First(text, 1000)) }
