package cli

import (
	"context"
	"fmt"
	"strconv"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sys/exitcode"
)

func newSandboxJobs(s *session) *cobra.Command {
	var task string
	cmd := &cobra.Command{
		Use: "jobs", Short: "List a task's background jobs", Args: cobra.NoArgs,
		Example: "  hermes -p coder sandbox jobs\n  hermes sandbox jobs --task review --json",
	}
	taskFlag(cmd, &task)
	asJSON := jsonFlag(cmd)
	cmd.RunE = s.withSandbox(func(ctx context.Context, service sandbox.Service, _ []string) error {
		jobs, err := service.Jobs(ctx, task)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(s.out, jobs)
		case len(jobs) == 0:
			fmt.Fprintln(s.out, "No jobs. `hermes sandbox exec --background` starts one.")
			return nil
		}
		var rows [][]string
		for _, job := range jobs {
			code := "-"
			if job.ExitCode != nil {
				code = strconv.Itoa(*job.ExitCode)
			}
			rows = append(rows, []string{
				job.ID, string(job.State), code, sinceThen(job.StartedAt), units.HumanSize(float64(job.OutputBytes)), fmt.Sprintf("%.60s", job.Command),
			})
		}
		s.printTable([]string{"ID", "STATE", "EXIT", "STARTED", "OUTPUT", "COMMAND"}, rows)
		return nil
	})
	return cmd
}

func newSandboxJob(s *session) *cobra.Command {
	cmd := group("job", "Read, type into, await or end a background job", newJobLogs(s), newJobWrite(s), newJobScreen(s), newJobAttach(s), newJobWait(s), newJobKill(s))
	cmd.Example = "  hermes sandbox job logs -f 3fa2c91b\n  hermes sandbox job kill 3fa2c91b"
	// A job's id already identifies its task. The flag exists because scripts pass --task to every sandbox
	// command.
	cmd.PersistentFlags().String("task", "", "")
	_ = cmd.PersistentFlags().MarkHidden("task") // Fails only for a flag that does not exist.
	return cmd
}

func newJobLogs(s *session) *cobra.Command {
	var options sandbox.OutputOptions
	cmd := &cobra.Command{
		Use: "logs ID", Short: "Print a job's output (its last 10 MB)", Args: cobra.ExactArgs(1),
		Example: "  hermes sandbox job logs -f 3fa2c91b",
	}
	cmd.Flags().BoolVarP(&options.Follow, "follow", "f", false, "go on until the job ends")
	cmd.RunE = s.withSandbox(func(ctx context.Context, service sandbox.Service, args []string) error {
		output, err := service.JobOutput(ctx, args[0], options, s.out)
		if output.Skipped > 0 {
			s.notice(fmt.Sprintf("%d bytes of the job's output are no longer kept, and were left out", output.Skipped))
		}
		return err
	})
	return cmd
}

func newJobWait(s *session) *cobra.Command {
	return &cobra.Command{
		Use: "wait ID", Short: "Wait for a job to end, and exit with its code", Args: cobra.ExactArgs(1),
		Example: `  hermes sandbox job wait "$(hermes sandbox exec --background -- make)"`,
		RunE: s.withSandbox(func(ctx context.Context, service sandbox.Service, args []string) error {
			return jobEnded(service.WaitJob(ctx, args[0]))
		}),
	}
}

// jobEnded turns a job's end into this program's exit status.
func jobEnded(job sandbox.Job, err error) error {
	switch {
	case err != nil:
		return exitcode.With(sandbox.ExitCode(err), err)
	case job.State == sandbox.JobLost || job.ExitCode == nil:
		return exitcode.Errorf(sandbox.ExitSandbox, "job %s was lost: its sandbox, or sandboxd in it, stopped while it ran", job.ID)
	case job.State == sandbox.JobTimedOut:
		return exitcode.Errorf(*job.ExitCode, "job %s timed out and was ended", job.ID)
	case job.State == sandbox.JobKilled:
		return exitcode.Errorf(*job.ExitCode, "job %s was killed", job.ID)
	}
	return exitcode.Silently(*job.ExitCode)
}

func newJobKill(s *session) *cobra.Command {
	return &cobra.Command{
		Use: "kill ID", Short: "End a job and every process that it started", Args: cobra.ExactArgs(1),
		Example: "  hermes sandbox job kill 3fa2c91b",
		RunE: s.withSandbox(func(ctx context.Context, service sandbox.Service, args []string) error {
			job, err := service.KillJob(ctx, args[0])
			switch {
			case err != nil:
				return err
			case job.State == sandbox.JobKilled:
				fmt.Fprintf(s.out, "Killed job %s.\n", job.ID)
			default:
				fmt.Fprintf(s.out, "Job %s had already ended (%s).\n", job.ID, job.State)
			}
			return nil
		}),
	}
}
