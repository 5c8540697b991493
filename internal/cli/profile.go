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

func newProfile(s *session) *cobra.Command {
	return group("profile", "Create, list, copy and delete profiles",
		newProfileCreate(s), newProfileList(s), newProfileShow(s), newProfileRename(s),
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
		return run(cmd.Context(), profileops.New(volume, s.supervisor(), warn), args)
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

// takes accepts exactly these arguments, and says which one is missing.
func takes(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) < len(names) {
			return fmt.Errorf("missing %s", strings.Join(names[len(args):], " and "))
		}
		if len(args) > len(names) {
			return fmt.Errorf("too many arguments: expected only %s; put a value with spaces in quotes", strings.Join(names, " "))
		}
		return nil
	}
}

// firstArg completes only a command's first argument.
func firstArg(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, typed)
	}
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
				s.printArrival("Created", p, report)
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

// interruptible lets Ctrl-C end a wait for standard input. The read is abandoned, so the command must end too.
func interruptible(ctx context.Context, read func() (string, error)) (string, error) {
	type result struct {
		text string
		err  error
	}
	done := make(chan result, 1)
	go func() {
		text, err := read()
		done <- result{text, err}
	}()
	select {
	case r := <-done:
		return r.text, r.err
	case <-ctx.Done():
		return "", ctx.Err()
	}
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
