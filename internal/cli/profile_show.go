package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/admin/profileops"
	"hermes-supervisor/internal/text/truncate"
)

func newProfileList(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the profiles and the state of their gateways",
		Example: `  hermes profile list
  hermes profile list --deleted --json`,
		Args: cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	deleted := cmd.Flags().Bool("deleted", false, "list the profiles in the trash instead")
	cmd.RunE = s.withOps(func(ctx context.Context, ops *profileops.Ops, _ []string) error {
		if *deleted {
			return s.printTrash(ops, *asJSON)
		}
		all, err := ops.List(ctx)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(s.out, map[string][]profileops.Summary{"profiles": all})
		}
		var rows [][]string
		for _, p := range all {
			rows = append(rows, []string{p.Name, p.Condition(), p.Wanted, p.Home})
		}
		s.printTable([]string{"PROFILE", "STATE", "WANTED", "FOLDER"}, rows)
		return nil
	})
	return cmd
}

func (s *session) printTrash(ops *profileops.Ops, asJSON bool) error {
	trash, err := ops.Trash()
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(s.out, map[string][]profileops.Deleted{"deleted": trash})
	}
	var rows [][]string
	for _, d := range trash {
		rows = append(rows, []string{d.Name, minute(d.At), minute(d.Expires)})
	}
	s.printTable([]string{"PROFILE", "DELETED", "KEPT UNTIL"}, rows)
	return nil
}

func newProfileShow(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show [NAME]",
		Short: "Show a profile's gateway, folders, sandbox image and the names of its secrets",
		Example: `  hermes profile show coder
  hermes profile show coder --json`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: firstArg(s.completeProfiles),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = s.withOps(func(ctx context.Context, ops *profileops.Ops, args []string) error {
		p, err := s.namedProfile(args)
		if err != nil {
			return err
		}
		details := ops.Show(ctx, p)
		if *asJSON {
			return printJSON(s.out, details)
		}
		s.printProfile(details)
		return nil
	})
	return cmd
}

func (s *session) printProfile(d profileops.Details) {
	line := func(label, text string) { fmt.Fprintf(s.out, "%-11s%s\n", label+":", truncate.OneLine(text)) }
	gateway := d.Condition() + ", wanted " + d.Wanted
	if d.Reason != "" {
		gateway += " (" + d.Reason + ")"
	}
	var secrets []string
	for _, secret := range d.Secrets {
		if secret.Forwarded {
			secret.Name += " (forwarded)"
		} else if len(secret.Hosts) > 0 {
			secret.Name += " (for " + strings.Join(secret.Hosts, " ") + ")"
		}
		secrets = append(secrets, secret.Name)
	}
	line("Profile", d.Name)
	line("Gateway", gateway)
	line("Folder", d.Home)
	line("Logs", d.Logs)
	line("Backend", cmp.Or(d.Backend, "unknown"))
	line("Image", cmp.Or(d.Image, "unknown"))
	line("Secrets", cmp.Or(strings.Join(secrets, ", "), "none"))
	for _, task := range slices.Sorted(maps.Keys(d.Workspaces)) {
		line("Workspace", d.Workspaces[task])
	}
	for _, problem := range d.Problems {
		line("Problem", problem)
	}
}
