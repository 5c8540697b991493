package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/admin/profileops"
	"hermes-supervisor/internal/profiles"
)

func newProfileDelete(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "delete NAME",
		Aliases: []string{"rm"},
		Short:   "Stop a profile, remove its sandboxes, and keep its files in the trash for 7 days",
		Example: `  hermes profile delete coder
  hermes profile delete coder --purge --yes`,
		Args:              takes("NAME"),
		ValidArgsFunction: firstArg(s.completeProfiles),
	}
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask (it asks only on a terminal)")
	purge := cmd.Flags().Bool("purge", false, "erase it now; also works on a profile that is in the trash")
	cmd.RunE = s.withOps(func(ctx context.Context, ops *profileops.Ops, args []string) error {
		name, err := profiles.CleanName(args[0])
		if err != nil {
			return err
		}
		if !*yes && isTerminal(s.in) && name != profiles.Default {
			if err := s.confirmDelete(ctx, name, *purge); err != nil {
				return err
			}
		}
		if *purge {
			done := s.progress("Erasing " + name)
			err := ops.Purge(ctx, name)
			if done(); err == nil {
				fmt.Fprintf(s.out, "Erased profile %s\n", name)
			}
			return err
		}
		done := s.progress("Deleting " + name)
		d, err := ops.Delete(ctx, name)
		if done(); err == nil {
			fmt.Fprintf(s.out, s.advise("Deleted profile %s\nUntil %s, bring it back with: hermes profile restore %s\n"), name, minute(d.Expires), name)
		}
		return err
	})
	return cmd
}

func minute(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }

func (s *session) confirmDelete(ctx context.Context, name string, purge bool) error {
	question := "Erase profile %s with its workspaces and logs? This cannot be undone. [y/N] "
	if !purge {
		if _, err := s.namedProfile([]string{name}); err != nil {
			return err
		}
		question = "Delete profile %s? It can be restored for 7 days. [y/N] "
	}
	fmt.Fprintf(s.errOut, question, name)
	answer, err := interruptible(ctx, func() (string, error) { return bufio.NewReader(s.in).ReadString('\n') })
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was deleted")
	}
	return nil
}

func newProfileRestore(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore NAME",
		Short: "Bring a deleted profile back from the trash; its gateway stays down",
		Example: `  hermes profile list --deleted
  hermes profile restore coder
  hermes profile restore coder --name old-coder`,
		Args:              takes("NAME"),
		ValidArgsFunction: firstArg(s.completeDeleted),
	}
	name := cmd.Flags().String("name", "", "restore it under this name")
	cmd.RunE = s.withOps(func(ctx context.Context, ops *profileops.Ops, args []string) error {
		p, err := ops.Restore(ctx, args[0], *name)
		if err != nil {
			return err
		}
		fmt.Fprintf(s.out, "Restored profile %s in %s\n", p.Name, p.Home)
		s.printStartHint(p)
		return nil
	})
	return cmd
}

func (s *session) completeDeleted(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	// A completion has no way to show an error.
	_ = s.withOps(func(_ context.Context, ops *profileops.Ops, _ []string) error {
		trash, err := ops.Trash()
		for _, d := range trash {
			names = append(names, d.Name)
		}
		return err
	})(cmd, args)
	return names, cobra.ShellCompDirectiveNoFileComp
}
