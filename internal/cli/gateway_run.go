package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/gateway"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/userns"
	"hermes-supervisor/internal/text/parse"
)

func newGatewayRun(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the built-in gateway",
		Long: `Run the built-in gateway, which serves the profile's sandboxes to the hermes command, over HTTP and over MCP.

The supervisor runs this for each profile. Typed while a supervisor is up, it starts the supervised
gateway instead of a second one. With no supervisor, it runs in the foreground.`,
		Example: `  hermes -p coder gateway run
  docker run IMAGE gateway run --no-supervise`,
		Args: cobra.NoArgs,
	}
	replace := cmd.Flags().Bool("replace", false, "end the gateway that the profile already has, and take its place")
	cmd.Flags().Bool("no-supervise", false, "as the container's command: do not restart the gateway, and exit when it does")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if os.Geteuid() == 0 && !rootIsServiceUser() && !parse.EnvOn("HERMES_ALLOW_ROOT_GATEWAY") {
			return exitcode.Errorf(exitcode.BadConfig, "refusing to run the gateway as root, whose files the service user could not use; run it as the service user (without HERMES_DOCKER_EXEC_AS_ROOT or `user: root`), or set HERMES_ALLOW_ROOT_GATEWAY=1")
		}
		p, err := s.profile()
		if err != nil {
			return err
		}
		if !parse.EnvOn("HERMES_SUPERVISED_CHILD") {
			if err := s.startSupervised(cmd.Context(), p); !errors.Is(err, control.ErrDown) {
				return err
			}
		}
		if volume, err := s.volume(); err == nil && volume.Paused(p.Name) {
			return exitcode.With(exitcode.BadConfig, &profiles.PausedError{Name: p.Name})
		}
		options, err := s.prepareServer(cmd.Context(), p)
		if err != nil {
			return err
		}
		return gateway.Run(cmd.Context(), options, *replace)
	}
	return cmd
}

// rootIsServiceUser reports whether root is an ordinary user of the host, and the one that the supervisor chose.
func rootIsServiceUser() bool {
	user, err := identity.Read(paths.FindRunDir().Identity())
	return err == nil && user.UID == 0 && userns.Current().Kind == userns.Rootless
}

// startSupervised leaves the gateway to the supervisor, if there is one.
func (s *session) startSupervised(ctx context.Context, p profiles.Profile) error {
	supervisor, name := s.supervisor(), paths.GatewayService(p.Name)
	// A profile that was made a moment ago may not have its service yet.
	if err := supervisor.ScanProfiles(ctx); errors.Is(err, control.ErrDown) {
		return err
	}
	before, _ := supervisor.Service(ctx, name)                         // Starting it reports what is wrong.
	beside, _ := supervisor.Service(ctx, paths.SandboxService(p.Name)) // Only an agent's own gateway has one.
	if pid := serverStats(ctx, p).PID; pid != 0 && before.PID == 0 && pid != beside.PID {
		fmt.Fprintf(s.out, "The gateway of profile %s is already running (pid %d), not as a supervised service. Nothing was started.\n", p.Name, pid)
		return nil
	}
	service, err := supervisor.Do(ctx, name, control.Start, true)
	if err != nil {
		return err
	}
	did := "was started"
	if before.PID == service.PID {
		did = "is already running"
	}
	fmt.Fprintf(s.out, s.advise("The supervised gateway of profile %s %s (pid %d); no second one runs here.\nFollow it with: hermes -p %s logs -f\n"), p.Name, did, service.PID, p.Name)
	return nil
}
