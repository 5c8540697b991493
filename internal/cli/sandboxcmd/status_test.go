package sandboxcmd

import (
	"context"
	"errors"
	"syscall"
	"testing"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/testutil/check"
)

func TestItAgreesWithPackageSandbox(t *testing.T) {
	check.Equal(t, defaultTask, sandbox.DefaultTask)
	check.Equal(t, exitcode.Code(Ended(0, true)), sandbox.ExitTimeout)
	for _, err := range []error{
		context.Canceled, errors.New("failed"), sandbox.Errorf(sandbox.CodeBadWorkdir, "no folder"), sandbox.Errorf(sandbox.CodeLost, "%w", syscall.EPIPE),
	} {
		check.Equal(t, exitcode.Code(Failed(err, string(sandbox.CodeOf(err)))), sandbox.ExitCode(err))
	}
}
