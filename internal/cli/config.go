package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/admin/profileops"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/settings"
)

func newConfig(s *session) *cobra.Command {
	return group("config", "Read and change a profile's sandbox settings", newConfigGet(s), newConfigSet(s), newConfigUnset(s))
}

// onProfile is withOps for a command about the profile that -p names.
func (s *session) onProfile(run func(ctx context.Context, ops *profileops.Ops, p profiles.Profile, args []string) error) func(*cobra.Command, []string) error {
	return s.withOps(func(ctx context.Context, ops *profileops.Ops, args []string) error {
		p, err := s.profile()
		if err != nil {
			return err
		}
		return run(ctx, ops, p, args)
	})
}

func completeConfigKeys(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return profileops.ConfigKeys(), cobra.ShellCompDirectiveNoFileComp
}

func newConfigGet(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get [KEY]",
		Short: "Show the values in force, and where each comes from",
		Example: `  hermes -p coder config get
  hermes -p coder config get terminal.docker_image --json`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: firstArg(completeConfigKeys),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = s.onProfile(func(_ context.Context, ops *profileops.Ops, p profiles.Profile, args []string) error {
		values, err := ops.Config(p, strings.Join(args, ""))
		switch {
		case err != nil:
			return err
		case *asJSON && len(values) == 1:
			return printJSON(s.out, values[0])
		case *asJSON:
			return printJSON(s.out, map[string][]settings.Value{"settings": values})
		}
		var rows [][]string
		for _, v := range values {
			rows = append(rows, []string{v.Key, v.String(), v.Source})
		}
		s.printTable([]string{"KEY", "VALUE", "SOURCE"}, rows)
		return nil
	})
	return cmd
}

func newConfigSet(s *session) *cobra.Command {
	return &cobra.Command{
		Use:   "set KEY VALUE",
		Short: "Check a value and write it to config.yaml, keeping the comments",
		Example: `  hermes -p coder config set terminal.docker_image python:3.12-slim
  hermes -p coder config set terminal.docker_volumes '["/srv/data:/data:ro"]'
  hermes -p coder config set terminal.docker_env '{TZ: UTC}'`,
		Args:              takes("KEY", "VALUE"),
		ValidArgsFunction: firstArg(completeConfigKeys),
		RunE: s.editingProfile(func(_ context.Context, ops *profileops.Ops, p profiles.Profile, args []string) error {
			key, err := ops.SetConfig(p, args[0], args[1])
			if err == nil {
				fmt.Fprintf(s.out, "Set %s in %s\n", key, p.ConfigFile())
			}
			return err
		}),
	}
}

func newConfigUnset(s *session) *cobra.Command {
	return &cobra.Command{
		Use:               "unset KEY",
		Short:             "Remove a key from config.yaml, so that its default applies",
		Example:           "  hermes -p coder config unset terminal.docker_image",
		Args:              takes("KEY"),
		ValidArgsFunction: firstArg(completeConfigKeys),
		RunE: s.editingProfile(func(_ context.Context, ops *profileops.Ops, p profiles.Profile, args []string) error {
			key, found, err := ops.UnsetConfig(p, args[0])
			if err == nil {
				s.printRemoval(key, p.ConfigFile(), found)
			}
			return err
		}),
	}
}

func (s *session) printRemoval(name, file string, found bool) {
	if found {
		fmt.Fprintf(s.out, "Removed %s from %s\n", name, file)
	} else {
		fmt.Fprintf(s.out, "%s is not in %s; nothing changed\n", name, file)
	}
}
