package terminal

import (
	"context"
	"fmt"

	"hermes-supervisor/internal/sandbox"
	jobscreen "hermes-supervisor/internal/sandbox/screen"
)

// replayBytes is how much of a job's earlier output is drawn on joining it.
const replayBytes = 256 << 10

// Program is what a terminal shows. It returns a sentence on how it ended.
type Program func(context.Context, sandbox.Size, sandbox.Streams) (ending string, err error)

// Shell is a new shell in a task's sandbox, which ends with the terminal.
func Shell(service sandbox.Service, task string) Program {
	return func(ctx context.Context, size sandbox.Size, streams sandbox.Streams) (string, error) {
		result, err := service.Exec(ctx, sandbox.Command{Task: task, Terminal: &sandbox.Terminal{Type: "xterm-256color", Size: size}}, streams)
		return fmt.Sprintf("The shell exited with code %d.", result.ExitCode), err
	}
}

// Job joins a job, which outlives the terminal.
func Job(service sandbox.Service, id string) Program {
	return func(ctx context.Context, size sandbox.Size, streams sandbox.Streams) (string, error) {
		job, err := service.Job(ctx, id)
		if err != nil {
			return "", err
		}
		replay := min(job.OutputBytes, replayBytes)
		streams.Stdout = jobscreen.WithoutQueries(streams.Stdout, replay)
		output, err := service.AttachJob(ctx, id, sandbox.AttachOptions{Offset: job.OutputBytes - replay, Size: size}, streams)
		if code := output.Job.ExitCode; code != nil {
			return fmt.Sprintf("The job ended with code %d.", *code), err
		}
		return "The job has ended.", err
	}
}
