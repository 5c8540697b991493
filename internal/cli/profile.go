package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/admin/profileops"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sys/confine"
)

func newProfile(s *session) *cobra.Command {
	return group("profile", "Create, list, pause, copy and delete profiles",
		newProfileCreate(s), newProfileList(s), newProfileShow(s), newProfileRename(s), newProfilePause(s), newProfileResume(s),
		newProfileDelete(s), newProfileRestore(s), newProfileExport(s), newProfileImport(s))
}

// withOps makes a command's RunE from a function that needs the profile operations.
func (s *session) withOps(run func(ctx context.Context, ops *profileops.Ops, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		volume, err := s.volume()
		if err != nil {
			return err
		}
		warn := func(message string) { s.notice("warning: " + s.advise(message)) }
		ops := profileops.New(volume, s.supervisor(), warn)
		if _, confined := confine.Self(); confined {
			ops.UseServers(func(p profiles.Profile) sandbox.Service { return sandboxesOf(volume, p) })
		}
		return run(cmd.Context(), ops, args)
	}
}

// namedProfile returns the profile that the first argument names, else the one that -p does.
func (s *session) namedProfile(args []string) (profiles.Profile, error) {
	if len(args) == 0 {
		return s.profile()
	}
	volume, err := s.volume()
	if err != nil {
		return profiles.Profile{}, err
	}
	return volume.Get(args[0])
}

func (s *session) printStartHint(p profiles.Profile) {
	fmt.Fprintf(s.out, "Start its gateway with: hermes -p %s gateway start\n", p.Name)
}

func newProfileCreate(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Make a profile; its gateway stays down until you start it",
		Example: `  hermes profile create coder
  hermes profile create reviewer --clone-from coder`,
		Args:              takes("NAME"),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	source := cmd.Flags().String("clone-from", "", "copy this profile's settings, secrets and other files, but not its workspaces")
	_ = cmd.RegisterFlagCompletionFunc("clone-from", s.completeProfiles) // Fails only for a flag that does not exist.
	cmd.RunE = s.withOps(func(ctx context.Context, ops *profileops.Ops, args []string) error {
		if cmd.Flags().Changed("clone-from") {
			done := s.progress("Copying " + *source)
			p, report, err := ops.Clone(ctx, *source, args[0])
			if done(); err == nil {
				s.printNewProfile("Created", p, report)
			}
			return err
		}
		p, err := ops.Create(ctx, args[0])
		if err != nil {
			return err
		}
		fmt.Fprintf(s.out, "Created profile %s in %s\n", p.Name, p.Home)
		s.printStartHint(p)
		return nil
	})
	return cmd
}

func newProfileRename(s *session) *cobra.Command {
	return &cobra.Command{
		Use:   "rename OLD NEW",
		Short: "Rename a profile; its intent, logs and workspaces follow",
		Long: `Rename a profile. Its intent, logs and workspaces follow, so a gateway that ran is started again.
Its sandbox containers are removed: what was installed outside /workspace and /root is lost.`,
		Example:           "  hermes profile rename coder backend",
		Args:              takes("OLD", "NEW"),
		ValidArgsFunction: firstArg(s.completeProfiles),
		RunE: s.withOps(func(ctx context.Context, ops *profileops.Ops, args []string) error {
			done := s.progress("Renaming " + args[0])
			p, err := ops.Rename(ctx, args[0], args[1])
			if done(); err == nil {
				fmt.Fprintf(s.out, "Renamed profile %s to %s, now in %s\n", strings.TrimSpace(args[0]), p.Name, p.Home)
			}
			return err
		}),
	}
}
