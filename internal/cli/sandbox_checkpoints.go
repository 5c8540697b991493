package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/text/truncate"
)

func newSandboxCheckpoint(s *session) *cobra.Command {
	cmd := group("checkpoint", "Save a task's files and packages, and go back to them",
		newCheckpointCreate(s), newSandboxCheckpoints(s, "list"), newCheckpointDiff(s), newCheckpointRestore(s), newCheckpointDelete(s))
	cmd.Example = `  hermes sandbox checkpoint create before-upgrade
  hermes sandbox checkpoint diff before-upgrade
  hermes sandbox checkpoint restore before-upgrade`
	return cmd
}

// checkpointFlags adds --task, which stays empty if it is not given, so that an id can name the task.
func checkpointFlags(cmd *cobra.Command, filesOnly bool) *sandbox.CheckpointRequest {
	req := &sandbox.CheckpointRequest{}
	cmd.Flags().StringVar(&req.Task, "task", "", `the task (default: the one that an id names, or "default")`)
	if filesOnly {
		cmd.Flags().BoolVar(&req.FilesOnly, "files-only", false, "leave the installed packages out")
	}
	return req
}

func (s *session) notices(lines []string) {
	for _, line := range lines {
		s.notice(line)
	}
}

func newCheckpointCreate(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use: "create [NAME]", Short: "Take a checkpoint, and print its id", Args: cobra.MaximumNArgs(1),
		Long: "Save the workspace, the home, the shell's state and the installed packages. Jobs go on meanwhile.\n" +
			"A NAME serves as an id, and keeps the checkpoint until it is deleted.",
		Example: "  hermes sandbox checkpoint create before-upgrade\n  hermes -p coder sandbox checkpoint create --files-only",
	}
	req, asJSON := checkpointFlags(cmd, true), jsonFlag(cmd)
	cmd.RunE = s.withSandbox(func(ctx context.Context, service sandbox.Service, args []string) error {
		req.Name = cmp.Or(args...)
		done := s.progress("Taking a checkpoint")
		made, err := service.CreateCheckpoint(ctx, *req)
		if done(); err != nil {
			return err
		}
		if *asJSON {
			return printJSON(s.out, made)
		}
		s.notices(made.Notices)
		fmt.Fprintln(s.out, made.ID)
		return nil
	})
	return cmd
}

func newSandboxCheckpoints(s *session, name string) *cobra.Command {
	var task string
	cmd := &cobra.Command{
		Use: name, Short: "List a task's checkpoints", Args: cobra.NoArgs,
		Example: "  hermes -p coder sandbox checkpoints\n  hermes sandbox checkpoint list --task review --json",
	}
	taskFlag(cmd, &task)
	asJSON := jsonFlag(cmd)
	cmd.RunE = s.withSandbox(func(ctx context.Context, service sandbox.Service, _ []string) error {
		list, err := service.Checkpoints(ctx, task)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(s.out, list)
		case len(list) == 0:
			fmt.Fprintln(s.out, "No checkpoints. `hermes sandbox checkpoint create` takes one.")
			return nil
		}
		var rows [][]string
		for _, c := range list {
			holds := "files"
			if c.Damaged {
				holds = "damaged"
			} else if c.Packages {
				holds = "files, packages"
			}
			rows = append(rows, []string{
				c.ID, cmp.Or(c.Name, "-"), sinceThen(c.CreatedAt), c.MadeBy, strconv.FormatInt(c.Files, 10),
				units.HumanSizeWithPrecision(float64(c.Size), 3), units.HumanSizeWithPrecision(float64(c.AddedSize), 3), holds, c.Reason,
			})
		}
		s.printTable([]string{"ID", "NAME", "CREATED", "BY", "FILES", "SIZE", "ADDED", "HOLDS", "REASON"}, rows)
		return nil
	})
	return cmd
}

func newCheckpointDiff(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use: "diff ID", Short: "List the paths added, changed and removed since a checkpoint", Args: takes("ID"),
		Example: "  hermes sandbox checkpoint diff before-upgrade",
	}
	req, asJSON := checkpointFlags(cmd, false), jsonFlag(cmd)
	cmd.RunE = s.withSandbox(func(ctx context.Context, service sandbox.Service, args []string) error {
		req.ID = args[0]
		done := s.progress("Comparing")
		diff, err := service.DiffCheckpoint(ctx, *req)
		if done(); err != nil {
			return err
		}
		if *asJSON {
			return printJSON(s.out, diff)
		}
		if diff.Truncated {
			defer s.notice("there are more changes than can be listed")
		}
		out := bufio.NewWriter(s.out)
		for i, paths := range [][]string{diff.Added, diff.Changed, diff.Removed} {
			for _, path := range paths {
				fmt.Fprintf(out, "%-8s %s\n", []string{"added", "changed", "removed"}[i], path)
			}
		}
		return out.Flush()
	})
	return cmd
}

func newCheckpointRestore(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use: "restore ID [PATH...]", Short: "Go back to a checkpoint, or bring back some of its paths", Args: cobra.MinimumNArgs(1),
		Long: "Take a checkpoint of the present, and then bring back an earlier one. With no PATH this ends the task's jobs.\n" +
			"A relative PATH starts at the shell's folder. Mounts are left as they are.",
		Example: "  hermes sandbox checkpoint restore before-upgrade\n  hermes sandbox checkpoint restore 3fa2c91b07de src/main.py",
	}
	req, asJSON := checkpointFlags(cmd, true), jsonFlag(cmd)
	cmd.RunE = s.withSandbox(func(ctx context.Context, service sandbox.Service, args []string) error {
		req.ID, req.Paths = args[0], args[1:]
		done := s.progress("Restoring " + req.ID)
		restored, err := service.RestoreCheckpoint(ctx, *req)
		if done(); err != nil {
			return err
		}
		if *asJSON {
			return printJSON(s.out, restored)
		}
		s.notices(restored.Notices)
		for _, job := range restored.EndedJobs {
			fmt.Fprintf(s.out, "Ended job %s (%.60s).\n", job.ID, truncate.OneLine(job.Command))
		}
		fmt.Fprintf(s.out, "Restored from %s. To undo this, restore checkpoint %s\n", truncate.OneLine(req.ID), restored.Undo)
		return nil
	})
	return cmd
}

func newCheckpointDelete(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use: "delete ID", Short: "Delete a checkpoint, and free its space", Args: takes("ID"),
		Example: "  hermes sandbox checkpoint delete before-upgrade",
	}
	req := checkpointFlags(cmd, false)
	cmd.RunE = s.withSandbox(func(ctx context.Context, service sandbox.Service, args []string) error {
		req.ID = args[0]
		done := s.progress("Deleting " + req.ID)
		err := service.DeleteCheckpoint(ctx, *req)
		if done(); err == nil {
			fmt.Fprintf(s.out, "Deleted checkpoint %s.\n", truncate.OneLine(req.ID))
		}
		return err
	})
	return cmd
}

func newSandboxFork(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use: "fork TASK", Short: "Make a new task that starts as this one is, or was", Args: takes("TASK"),
		Long:    "Make the task TASK with the files, shell state and installed packages of the one that --task names. Jobs are not copied.",
		Example: "  hermes sandbox fork second-try\n  hermes sandbox fork retry --task review --from before-upgrade",
	}
	req, asJSON := checkpointFlags(cmd, true), jsonFlag(cmd)
	cmd.Flags().StringVar(&req.ID, "from", "", "a checkpoint to start from, in place of the present")
	cmd.RunE = s.withSandbox(func(ctx context.Context, service sandbox.Service, args []string) error {
		req.NewTask = args[0]
		done := s.progress("Forking")
		forked, err := service.Fork(ctx, *req)
		if done(); err != nil {
			return err
		}
		if *asJSON {
			return printJSON(s.out, forked)
		}
		s.notices(forked.Notices)
		fmt.Fprintf(s.out, "Forked task %q into %q. Use it with --task.\n", req.TaskMeant(), forked.Task)
		return nil
	})
	return cmd
}
