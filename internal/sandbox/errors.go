package sandbox

import (
	"context"
	"errors"
	"fmt"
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
	CodeNotFound     Code = "not_found"
	CodePermission   Code = "permission_denied"
	CodeIsFolder     Code = "is_a_folder"
	CodeNotFolder    Code = "not_a_folder"
	CodeNotEmpty     Code = "folder_not_empty"
	CodeNoSpace      Code = "no_space"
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
