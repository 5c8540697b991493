package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/admin/profileops"
	"hermes-supervisor/internal/sys/exitcode"
)

func newSandboxRemoveAll(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use: "remove-all", Short: "Remove the sandboxes of every profile of this install, and no other's", Args: cobra.NoArgs,
		Long: "Remove the sandboxes of every profile of this install, with their processes, jobs and installed packages.\n" +
			"Their workspaces and homes stay, and the next command makes a new one.",
		Example: "  hermes sandbox remove-all --dry-run\n  hermes sandbox remove-all",
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "only show what would be removed")
	asJSON := jsonFlag(cmd)
	cmd.RunE = s.withOps(func(ctx context.Context, ops *profileops.Ops, _ []string) error {
		if cmd.Flags().Changed("profile") {
			return exitcode.Errorf(exitcode.Usage, "remove-all is for every profile; for one sandbox, run `hermes -p NAME sandbox reset`")
		}
		done := s.progress("Removing the sandboxes")
		removed, err := ops.RemoveAllSandboxes(ctx, *dryRun)
		done()
		switch {
		case err != nil && len(removed) == 0:
			return err
		case *asJSON:
			return errors.Join(err, printJSON(s.out, removed))
		case len(removed) == 0:
			fmt.Fprintln(s.out, "This install has no sandboxes.")
			return nil
		case *dryRun:
			fmt.Fprintln(s.out, "Would remove:")
		default:
			fmt.Fprintln(s.out, "Removed:")
		}
		s.printSandboxes(removed)
		return err
	})
	return cmd
}
