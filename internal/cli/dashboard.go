package cli

import (
	"os"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/dashboard"
	"hermes-supervisor/internal/dashboard/auth"
	"hermes-supervisor/internal/gateway"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/text/parse"
)

func newDashboard(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dashboard",
		Short: "Serve the web dashboard",
		Long: `Serve the web dashboard in the foreground.

The supervisor runs this as the service "dashboard" when HERMES_DASHBOARD is on. It listens on
HERMES_DASHBOARD_HOST (0.0.0.0) and HERMES_DASHBOARD_PORT (9119). Anywhere but on loopback it needs
a sign-in: HERMES_DASHBOARD_PASSWORD, HERMES_DASHBOARD_PASSWORD_FILE or HERMES_DASHBOARD_OAUTH_*.
HERMES_DASHBOARD_TUI adds a terminal into each profile's sandbox.`,
		Example: `  docker run -d -p 127.0.0.1:9119:9119 -e HERMES_DASHBOARD=1 -e HERMES_DASHBOARD_PASSWORD IMAGE
  HERMES_DASHBOARD_HOST=127.0.0.1 hermes dashboard`,
		Args: cobra.NoArgs,
	}
	ready := notifyFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		settings, err := auth.Load(os.Getenv)
		if site, _ := s.site(); err == nil && site.Isolated { // A broken configuration is reported below.
			err = settings.CheckIsolated()
		}
		if err != nil {
			return exitcode.With(exitcode.BadConfig, err)
		}
		volume, err := s.volume()
		if err != nil {
			return exitcode.With(exitcode.BadConfig, err)
		}
		return dashboard.Run(cmd.Context(), dashboard.Options{
			Settings: settings, Volume: volume, Supervisor: s.supervisor(), Log: gateway.NewLogger(s.errOut),
			Sandboxes: func(p profiles.Profile) sandbox.Service { return sandboxesOf(volume, p) },
			Terminal:  parse.EnvOn("HERMES_DASHBOARD_TUI"),
			Metrics:   s.newCollector(),
			Ready:     ready,
		})
	}
	return cmd
}
