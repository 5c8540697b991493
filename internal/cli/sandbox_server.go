package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/admin/profileops"
	"hermes-supervisor/internal/cli/sandboxcmd"
	"hermes-supervisor/internal/gateway"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/confine"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/paths"
)

func newSandboxServe(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use: "serve", Short: "Run the service sandbox:PROFILE, which the supervisor does by itself",
		Args: cobra.NoArgs, Hidden: true, Example: "  hermesctl -p coder sandbox serve",
	}
	ready := notifyFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		p, err := s.profile()
		if err != nil {
			return err
		}
		options, err := s.prepareServer(cmd.Context(), p)
		if err != nil {
			return err
		}
		return gateway.RunBeside(cmd.Context(), options, gateway.Beside{Ready: ready, IdleAfter: func() time.Duration {
			// A mistake in another key must not shorten the life of this server's sandboxes.
			terminal, _ := settings.LoadPartly(p.Home)
			// The timer must have its turn after the last command, and time to finish.
			return max(cmp.Or(terminal.Lifetime, settings.Defaults(p.Home).Lifetime), time.Second, 2*terminal.CheckpointEvery)
		}, TendsSandboxes: func() bool {
			terminal, _ := settings.LoadPartly(p.Home) // A rule that is being mended counts.
			return terminal.FiltersEgress() || terminal.IdleStop > 0 && terminal.Persistent
		}})
	}
	return cmd
}

// prepareServer sets this process up to be a profile's sandbox server, and returns that server's options.
func (s *session) prepareServer(ctx context.Context, p profiles.Profile) (gateway.Options, error) {
	if _, confined := confine.Self(); confined {
		return gateway.Options{}, exitcode.Errorf(exitcode.BadConfig, "isolation is on, and an agent cannot serve sandboxes; "+
			"to run the built-in gateway, name it in gateway.command with no script round it")
	}
	volume, err := s.volume()
	if err != nil {
		return gateway.Options{}, err
	}
	sandboxcmd.UseOneProcessor()
	// PID 1 cannot empty the trash: what a sandbox made as root takes the engine to erase.
	go profileops.New(volume, s.supervisor(), func(message string) { fmt.Fprintln(s.errOut, "WARNING", message) }).KeepSwept(ctx)
	record := openAudit(volume, p, s.errOut)
	return gateway.Options{
		Profile: p, RunDir: usableRunDir(), Supervisor: s.supervisor(), Log: s.errOut, StopTimeout: gateway.StopTimeout(),
		CheckSettings: func() error { return backend.CheckSettings(p.Home) },
		Audit:         record,
		Open: func(hooks sandbox.Hooks) sandbox.Service {
			return backend.Open(sandboxOwner(volume, p), backend.Options{Hooks: hooks, Resident: true, Audit: record, Paused: func() bool { return volume.Paused(p.Name) }})
		},
	}, nil
}

// usableRunDir falls back as the supervisor does, for a gateway that runs without one.
func usableRunDir() paths.RunDir {
	dir := paths.FindRunDir()
	if _, err := os.Stat(string(dir)); err != nil && os.Getenv("SUPERVISOR_RUN_DIR") == "" && os.Mkdir(string(dir), 0o755) != nil {
		return paths.FallbackRunDir
	}
	return dir
}
