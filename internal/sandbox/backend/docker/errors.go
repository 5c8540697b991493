package docker

import (
	"context"
	"errors"
	"strings"

	"hermes-supervisor/internal/sandbox"
)

// unanswered reports whether err says nothing about the container: no decision may rest on it.
func unanswered(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) || sandbox.CodeOf(err) == sandbox.CodeNoEngine
}

// failed says what the engine refused to do, and its reason.
func failed(what string, err error) error {
	if _, isCoded := errors.AsType[*sandbox.Error](err); err == nil || isCoded || unanswered(err) {
		return err
	}
	return mark(sandbox.Errorf(sandbox.CodeFailed, "cannot %s: %s", what, reason(err)), err)
}

// mark returns an error that reads as err, and that errors.Is also finds to be kind.
func mark(err, kind error) error { return &marked{err, kind} }

type marked struct{ err, kind error }

func (m *marked) Error() string   { return m.err.Error() }
func (m *marked) Unwrap() []error { return []error{m.err, m.kind} }

func reason(err error) string {
	return strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "Error response from daemon: ")), " ")
}
