// Package exitcode lets an error choose the program's exit code.
package exitcode

import (
	"errors"
	"fmt"
)

// The exit codes that mean the same in every program.
const (
	Failed        = 1
	Usage         = 2
	NotRunning    = 3
	TryAgain      = 75
	BadConfig     = 78
	NotExecutable = 126
	NotFound      = 127
)

// Error is an error with an exit code. Without Err there is nothing to print.
type Error struct {
	Code int
	Err  error
}

func (e *Error) Error() string {
	if e.Err == nil {
		return ""
	}
	return e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// With gives err an exit code.
func With(code int, err error) error { return &Error{Code: code, Err: err} }

// Errorf is With and fmt.Errorf.
func Errorf(code int, format string, args ...any) error {
	return With(code, fmt.Errorf(format, args...))
}

// Silently returns an error that sets the exit code and prints nothing, or nil for code 0.
func Silently(code int) error {
	if code == 0 {
		return nil
	}
	return &Error{Code: code}
}

// Code returns the exit code for err: 0 for nil, Failed unless it chose another.
func Code(err error) int {
	if err == nil {
		return 0
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return Failed
}
