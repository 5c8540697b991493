package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/cli/standin"
	"hermes-supervisor/internal/cli/standin/calls"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/sandbox/backend"
	"hermes-supervisor/internal/sys/exitcode"
)

// newSandboxDocker is what the `docker` stand-in becomes for the calls that it does not answer itself.
func newSandboxDocker(s *session) *cobra.Command {
	return &cobra.Command{
		Use: "docker", Short: "Answer a call of the docker stand-in", Example: "  /opt/hermes/libexec/docker version",
		Hidden: true, DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			code, err := s.callDocker(cmd.Context(), args)
			if err != nil {
				fmt.Fprintln(s.errOut, standin.Explain(err))
				code = standin.ExitFailure
			}
			return exitcode.Silently(code)
		},
	}
}

func (s *session) callDocker(ctx context.Context, args []string) (int, error) {
	volume, err := s.volume()
	if err != nil {
		return 0, err
	}
	return calls.Docker{
		Volume: volume, Current: s.profile, Check: backend.CheckValues,
		Open: func(p profiles.Profile) sandbox.Service { return sandboxesOf(volume, p) },
		Busy: func(ctx context.Context, p profiles.Profile) bool { return serverStats(ctx, p).Running > 0 },
		HasServer: func(ctx context.Context, p profiles.Profile) (bool, error) {
			return sandboxesOf(volume, p).HasServer(ctx)
		},
		Stdin: s.in, Stdout: s.out, Stderr: s.errOut,
	}.Call(audit.WithVia(ctx, audit.ViaDocker), args)
}
