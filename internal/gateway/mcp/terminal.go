package mcp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/text/truncate"
)

const terminalHelp = `Run a shell command in the sandbox and return its output and exit code.
cd and export carry over to later calls. There is no keyboard: a command that asks a question gets end of file, so pass flags such as -y.
For a server, a watcher or anything that takes minutes, set background=true and follow it with the process tool.
Of a long output the start and the end are kept, nearly 50,000 characters in all; redirect it to a file to look at the rest.
To read, write, edit or search files, the tools for that are better than cat, heredocs, sed or grep.`

type terminalArgs struct {
	Command    string            `json:"command" jsonschema:"The command line, or a script of several lines. Run by bash, or by sh where there is no bash."`
	Workdir    string            `json:"workdir,omitempty" jsonschema:"A folder to run this one command in. Default: the shell's current folder."`
	Timeout    *float64          `json:"timeout,omitempty" jsonschema:"Seconds after which the command and its children are killed; 0 is never. Default: 180 unless configured otherwise, and never for a background job."`
	Background bool              `json:"background,omitempty" jsonschema:"Start it as a job and return its id and first output without waiting for its end. Do not add & or nohup."`
	Stdin      string            `json:"stdin,omitempty" jsonschema:"Text for the command's standard input."`
	Env        map[string]string `json:"env,omitempty" jsonschema:"Variables for this one command."`
}

func (t *tools) terminal(ctx context.Context, in invocation, args terminalArgs) (string, error) {
	stdout, stderr := truncate.New(maxResult), truncate.New(maxResult)
	result, err := httpapi.Run(ctx, t.service, httpapi.ExecRequest{
		Command: args.Command, Task: in.task, Workdir: args.Workdir, Env: args.Env,
		Stdin: args.Stdin, Timeout: args.Timeout, Background: args.Background,
	}, sandbox.Streams{Stdout: stdout, Stderr: stderr, Progress: in.progress})

	var text report
	text.notices(slices.Collect(strings.Lines(result.Notice)))
	switch {
	case err != nil:
		text.block(err.Error())
	case result.Job != nil:
		text.block(fmt.Sprintf("Started job %s. Use the process tool with this id to read its output (poll), wait for it or kill it.", result.Job.ID))
		// Wait briefly, so that a job that fails at once (on a port in use, say) shows that without another
		// call.
		first := processArgs{ID: result.Job.ID, Timeout: new(firstPollWait.Seconds())}
		if t.waitJob(ctx, first) == nil {
			state, _ := t.pollJob(ctx, first) // The job has started, even if this poll fails.
			text.block(state)
		}
	case result.TimedOut:
		text.note(fmt.Sprintf("exit code %d: timed out after %s and was killed; pass a longer timeout, or use background=true", result.ExitCode, rounded(time.Duration(result.DurationMS)*time.Millisecond)))
	default:
		text.note(fmt.Sprintf("exit code %d, cwd %s", result.ExitCode, result.Cwd))
	}
	whole := withOutput(stdout, stderr, withoutEscapes(text.String()))
	if err != nil {
		return "", errors.New(whole)
	}
	return whole, nil
}

// withOutput puts a command's output before its ending. A short stream stays whole, and two long ones share the room.
func withOutput(stdout, stderr *truncate.Buffer, ending string) string {
	return fit(func(chars int) string {
		var text report
		out, _ := stdout.Within(chars)
		text.block(asRendered(out))
		if out, _ = stderr.Within(chars); out != "" {
			text.note("stderr")
			text.block(asRendered(out))
		}
		text.block(ending)
		return text.String()
	})
}

const processHelp = `Manage the background jobs that the terminal tool started with background=true.
list: all jobs with their ids and states.
poll: a job's state and output, at once.
wait: the same, when the job has ended or timeout seconds have passed. The job is never stopped by waiting.
kill: end the job and all its children.
The output is stdout and stderr together: the last 10,000 bytes, or with offset what follows that point. Each result gives the offset to pass next, to see only what is new.`

const (
	actionList = "list"
	actionPoll = "poll"
	actionWait = "wait"
	actionKill = "kill"

	jobTailBytes = 10_000
	// defaultWait is below the minute after which many clients give up on a call.
	defaultWait   = 30 * time.Second
	firstPollWait = 500 * time.Millisecond
	maxWait       = 24 * time.Hour
)

type processArgs struct {
	Action  string   `json:"action" jsonschema:"What to do."`
	ID      string   `json:"id,omitempty" jsonschema:"The job's id. Needed for all but list."`
	Offset  *int64   `json:"offset,omitempty" jsonschema:"Show the output from this byte on; 0 is its start."`
	Timeout *float64 `json:"timeout,omitempty" jsonschema:"For wait: the most seconds to wait. Default: 30."`
}

func (t *tools) process(ctx context.Context, in invocation, args processArgs) (string, error) {
	var err error
	switch {
	case args.Action == actionList:
		return t.listJobs(ctx, in)
	case args.ID == "":
		return "", fmt.Errorf("%s needs the job's id; action=list shows the ids", args.Action)
	case args.Action == actionWait:
		err = t.waitJob(ctx, args)
	case args.Action == actionKill:
		_, err = t.service.KillJob(ctx, args.ID)
	}
	var text string
	if err == nil {
		text, err = t.pollJob(ctx, args)
	}
	if sandbox.CodeOf(err) == sandbox.CodeNotFound {
		return "", fmt.Errorf("there is no job %q; action=list shows the ids", args.ID)
	}
	return text, err
}

func (t *tools) listJobs(ctx context.Context, in invocation) (string, error) {
	jobs, err := t.service.Jobs(ctx, in.task)
	if err != nil || len(jobs) == 0 {
		return "There are no jobs. Start one with the terminal tool and background=true.", err
	}
	var text report
	for _, job := range jobs {
		text.block(fmt.Sprintf("%s  %s  %s", job.ID, describeJob(job), strings.Join(strings.Fields(withoutEscapes(job.Command)), " ")))
	}
	return text.String(), nil
}

func (t *tools) waitJob(ctx context.Context, args processArgs) error {
	timeout := defaultWait
	if args.Timeout != nil {
		timeout = time.Duration(min(max(*args.Timeout, 0), maxWait.Seconds()) * float64(time.Second))
	}
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_, err := t.service.WaitJob(waiting, args.ID)
	if errors.Is(waiting.Err(), context.DeadlineExceeded) {
		return nil
	}
	return err
}

func (t *tools) pollJob(ctx context.Context, args processArgs) (string, error) {
	offset := int64(-jobTailBytes)
	if args.Offset != nil {
		offset = *args.Offset
	}
	read, err := httpapi.ReadJobOutput(ctx, t.service, args.ID, offset, maxBody)
	if err != nil {
		return "", err
	}
	var text report
	if earlier := read.NextOffset - int64(len(read.Output)); offset < 0 && earlier > 0 {
		text.note(fmt.Sprintf("%d earlier bytes not shown; offset=0 starts from the beginning", earlier))
	} else if read.Skipped > 0 {
		text.note(fmt.Sprintf("%d bytes are no longer kept", read.Skipped))
	}
	text.block(asRendered(read.Output))
	status := fmt.Sprintf("job %s: %s", read.Job.ID, describeJob(read.Job))
	switch left := read.Job.OutputBytes - read.NextOffset; {
	case left > 0:
		status += fmt.Sprintf("; %d more bytes from offset=%d", left, read.NextOffset)
	case read.Job.State != sandbox.JobRunning:
	case read.Job.OutputBytes == 0:
		status += "; no output yet (many programs buffer it when it is not a terminal: flush it, as python -u does)"
	default:
		status += fmt.Sprintf("; next offset=%d", read.NextOffset)
	}
	text.note(status)
	return text.String(), nil
}

func describeJob(job sandbox.Job) string {
	took := rounded(job.EndedAt.Sub(job.StartedAt))
	switch {
	case job.State == sandbox.JobRunning:
		return fmt.Sprintf("running for %s", rounded(time.Since(job.StartedAt)))
	case job.State == sandbox.JobLost:
		return "lost when the sandbox went away"
	case job.State == sandbox.JobExited && job.ExitCode != nil:
		return fmt.Sprintf("ended with exit code %d after %s", *job.ExitCode, took)
	}
	return fmt.Sprintf("%s after %s", strings.ReplaceAll(string(job.State), "_", " "), took)
}

func rounded(d time.Duration) time.Duration {
	if d < 10*time.Second {
		return max(0, d.Round(100*time.Millisecond))
	}
	return d.Round(time.Second)
}
