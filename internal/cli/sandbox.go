package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"hermes-supervisor/internal/cli/sandboxcmd"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/text/truncate"
)

func newSandbox(s *session) *cobra.Command {
	cmd := group("sandbox", "Run commands in a profile's sandbox, and look after it",
		newSandboxExec(s), newSandboxShell(s), newSandboxCopy(s), newSandboxJobs(s), newSandboxJob(s),
		newSandboxPorts(s), newSandboxExpose(s), newSandboxLinks(s), newSandboxUnexpose(s), newSandboxConnect(s),
		newSandboxStatus(s), newSandboxList(s), newSandboxReset(s), newSandboxReap(s), newSandboxRemoveAll(s),
		newSandboxCheckpoint(s), newSandboxCheckpoints(s, "checkpoints"), newSandboxFork(s),
		newSandboxServe(s), newSandboxDocker(s))
	cmd.Example = `  hermes sandbox exec -- 'git clone https://example.com/app.git && cd app'
  hermes sandbox exec --background -- 'npm start'
  hermes sandbox cp :report.pdf /opt/data/
  hermes sandbox status`
	return cmd
}

// withSandbox makes a command's RunE out of a function that needs the profile's sandboxes.
func (s *session) withSandbox(run func(ctx context.Context, service sandbox.Service, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		service, err := s.sandbox(cmd.Context())
		if err != nil {
			return err
		}
		defer func() {
			if err := service.Close(); err != nil {
				s.notice(err.Error())
			}
		}()
		return sandboxcmd.Await(cmd.Context(), func() error { return run(cmd.Context(), service, args) })
	}
}

// notice prints a line of ours between a command's own output.
func (s *session) notice(line string) { s.printOverProgress(sandboxcmd.Notice(s.errOut, line), false) }

func taskFlag(cmd *cobra.Command, task *string) { sandboxcmd.TaskFlag(cmd.Flags(), task) }

func newSandboxStatus(s *session) *cobra.Command {
	var task string
	cmd := &cobra.Command{
		Use: "status", Short: "Show a task's sandbox", Args: cobra.NoArgs,
		Example: "  hermes -p coder sandbox status\n  hermes sandbox status --task review --json",
	}
	taskFlag(cmd, &task)
	asJSON := jsonFlag(cmd)
	cmd.RunE = s.withSandbox(func(ctx context.Context, service sandbox.Service, _ []string) error {
		status, err := service.Status(ctx, task)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(s.out, status)
		}
		s.printSandboxStatus(status)
		return nil
	})
	return cmd
}

func (s *session) printSandboxStatus(status sandbox.Status) {
	state := status.Condition()
	if status.ProfilePaused {
		state += " (the profile is paused)"
	} else if state == sandbox.StateAbsent {
		state += " (the first command makes it)"
	}
	lines := [][2]string{
		{"Profile", status.Profile}, {"Task", status.Task}, {"Backend", status.Backend}, {"State", state},
		{"Container", strings.TrimSpace(shortID(status.ContainerID) + " " + status.Name)}, {"Image", status.Image},
		{"Created", sinceThen(status.CreatedAt)}, {"Workspace", status.Workspace}, {"Transport", status.Transport},
	}
	if len(status.MissingEnv) > 0 {
		lines = append(lines, [2]string{"Missing", strings.Join(status.MissingEnv, ", ") +
			s.advise(" (skills need these; add each with `hermes secret set NAME --forward`)")})
	}
	for _, key := range settings.Keys() {
		if source, inherited := status.Defaults[key]; inherited {
			lines = append(lines, [2]string{"Setting", "terminal." + key + " (" + source + ")"})
		}
	}
	for _, notice := range status.Notices {
		lines = append(lines, [2]string{"Notice", notice})
	}
	for _, line := range lines {
		if line[1] != "" {
			fmt.Fprintf(s.out, "%-11s%s\n", line[0]+":", truncate.OneLine(line[1]))
		}
	}
}

func shortID(id string) string { return fmt.Sprintf("%.12s", id) }

func sinceThen(then time.Time) string {
	if then.IsZero() {
		return ""
	}
	return strings.ToLower(units.HumanDuration(time.Since(then))) + " ago"
}

func newSandboxList(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use: "list", Short: "List the profile's sandboxes, with what each uses", Args: cobra.NoArgs,
		Example: "  hermes -p coder sandbox list\n  hermes sandbox list --all --json",
	}
	all := cmd.Flags().Bool("all", false, "include those of other profiles and other installs")
	noUsage := cmd.Flags().Bool("no-usage", false, "do not measure them, which takes up to two seconds")
	asJSON := jsonFlag(cmd)
	cmd.RunE = s.withSandbox(func(ctx context.Context, service sandbox.Service, _ []string) error {
		fetch := service.Usage
		if *noUsage {
			fetch = service.List
		}
		list, err := fetch(ctx, *all)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(s.out, list)
		case len(list) == 0:
			fmt.Fprintln(s.out, "No sandboxes. The first `hermes sandbox exec` makes one.")
		default:
			s.printSandboxes(list)
		}
		return nil
	})
	return cmd
}

func (s *session) printSandboxes(list []sandbox.Sandbox) {
	header := []string{"PROFILE", "TASK", "STATE", "CONTAINER", "IMAGE", "CREATED"}
	measured := slices.ContainsFunc(list, func(box sandbox.Sandbox) bool { return box.Usage != nil })
	if measured {
		header = append(header, "CPU", "MEMORY", "PIDS", "DISK")
	}
	var rows [][]string
	for _, box := range list {
		if box.Foreign {
			box.Profile += " (not this install's)"
		}
		row := []string{box.Profile, box.Task, box.Condition(), shortID(box.ContainerID), box.Image, sinceThen(box.CreatedAt)}
		if measured {
			row = append(row, usageCells(box)...)
		}
		rows = append(rows, row)
	}
	s.printTable(header, rows)
}

func newSandboxReset(s *session) *cobra.Command {
	var task string
	cmd := &cobra.Command{
		Use: "reset", Short: "Remove a task's sandbox, so that the next command gets a new one", Args: cobra.NoArgs,
		Long: "Remove a task's sandbox, with its processes, jobs, shell state and installed packages.\n" +
			"Its workspace, home and checkpoints stay, unless --purge is given.",
		Example: "  hermes -p coder sandbox reset\n  hermes sandbox reset --task review --purge",
	}
	taskFlag(cmd, &task)
	purge := cmd.Flags().Bool("purge", false, "erase its workspace, home and checkpoints too")
	cmd.RunE = s.withSandbox(func(ctx context.Context, service sandbox.Service, _ []string) error {
		done := s.progress("Removing the sandbox")
		err := service.Reset(ctx, task, *purge)
		if done(); err != nil {
			return err
		}
		folders := "kept"
		if *purge {
			folders = "erased"
		}
		fmt.Fprintf(s.out, "Reset the sandbox of task %q and %s its saved folders. The next command makes a new one.\n", task, folders)
		return nil
	})
	return cmd
}

func newSandboxReap(s *session) *cobra.Command {
	var options sandbox.ReapOptions
	cmd := &cobra.Command{
		Use: "reap", Short: "Remove the profile's abandoned sandboxes", Args: cobra.NoArgs,
		Example: "  hermes sandbox reap --dry-run\n  hermes -p coder sandbox reap --older-than 1h --all",
	}
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "only show what would be removed")
	cmd.Flags().Var(sandboxcmd.Duration(&options.OlderThan), "older-than", "how long one must have been stopped (default: twice terminal.lifetime_seconds)")
	cmd.Flags().BoolVar(&options.All, "all", false, "include the default task's stopped sandbox")
	asJSON := jsonFlag(cmd)
	cmd.RunE = s.withSandbox(func(ctx context.Context, service sandbox.Service, _ []string) error {
		done := s.progress("Looking for abandoned sandboxes")
		reaped, err := service.Reap(ctx, options)
		done()
		switch {
		case err != nil && len(reaped) == 0:
			return err
		case *asJSON:
			return errors.Join(err, printJSON(s.out, reaped))
		case len(reaped) == 0:
			fmt.Fprintln(s.out, "Nothing to reap.")
			return nil
		case options.DryRun:
			fmt.Fprintln(s.out, "Would remove:")
		default:
			fmt.Fprintln(s.out, "Removed:")
		}
		s.printSandboxes(reaped)
		return err
	})
	return cmd
}
