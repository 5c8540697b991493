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
cd and export carry over to later calls. A command that asks a question gets end of file: pass flags such as -y, or set tty=true.
For a server, a watcher or anything that takes minutes, set background=true and follow it with the process tool.
Of a long output the start and the end are kept, nearly 50,000 characters in all; redirect it to a file to look at the rest.
To read, write, edit or search files, the tools for that are better than cat, heredocs, sed or grep.`

type terminalArgs struct {
	Command    string            `json:"command" jsonschema:"The command line, or a script of several lines. Run by bash, or by sh where there is no bash."`
	Workdir    string            `json:"workdir,omitempty" jsonschema:"A folder to run this one command in. Default: the shell's current folder."`
	Timeout    *float64          `json:"timeout,omitempty" jsonschema:"Seconds after which the command and its children are killed; 0 is never. Default: 180 unless configured otherwise, and never for a background job."`
	Background bool              `json:"background,omitempty" jsonschema:"Start it as a job and return its id and first output without waiting for its end. Do not add & or nohup."`
	TTY        bool              `json:"tty,omitempty" jsonschema:"Start it as a job on a terminal, for a REPL, a prompt or an editor. Type with the process tool."`
	StdinOpen  bool              `json:"stdin_open,omitempty" jsonschema:"Start it as a job whose stdin stays open."`
	Stdin      string            `json:"stdin,omitempty" jsonschema:"Text for the command's standard input."`
	Env        map[string]string `json:"env,omitempty" jsonschema:"Variables for this one command."`
}

func (t *tools) terminal(ctx context.Context, in invocation, args terminalArgs) (string, error) {
	stdout, stderr := truncate.New(maxResult), truncate.New(maxResult)
	request := httpapi.ExecRequest{
		Command: args.Command, Task: in.task, Workdir: args.Workdir, Env: args.Env,
		Stdin: args.Stdin, Timeout: args.Timeout, Background: args.Background, TTY: args.TTY, StdinOpen: args.StdinOpen,
	}
	if args.TTY {
		request.Rows, request.Cols = terminalRows, terminalCols
	}
	result, err := httpapi.Run(ctx, t.service, request, sandbox.Streams{Stdout: stdout, Stderr: stderr, Progress: in.progress})

	var text report
	text.notices(slices.Collect(strings.Lines(result.Notice)))
	switch {
	case err != nil:
		text.block(err.Error())
	case args.TTY || args.StdinOpen:
		text.block(fmt.Sprintf("Started job %s. Use the process tool with this id to type into it (write), look at it (poll), wait for it or kill it.", result.Job.ID))
		job, timeout := *result.Job, firstPollWait
		if job.OutputBytes = 0; args.TTY {
			timeout = defaultReplyWait
		}
		state, _ := t.reaction(ctx, job, timeout) // The job has started, even if this fails.
		text.block(state)
	case result.Job != nil:
		text.block(fmt.Sprintf("Started job %s. Use the process tool with this id to read its output (poll), wait for it or kill it.", result.Job.ID))
		// Wait briefly, so that a job that fails at once (on a port in use, say) shows that without another
		// call.
		if _, err := httpapi.AwaitJob(ctx, t.service, result.Job.ID, firstPollWait); err == nil {
			state, _ := t.pollJob(ctx, processArgs{ID: result.Job.ID}) // The job has started, even if this poll fails.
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

const processHelp = `Manage the jobs that the terminal tool started.
list: all jobs with their ids and states.
poll: a job's state and output, at once; with tty, its screen.
wait: the same, when the job has ended or timeout seconds have passed. The job is never stopped by waiting.
write: type text, then keys, into a job with tty or stdin_open; returns what followed.
kill: end the job and all its children.
The output is stdout and stderr together: the last 10,000 bytes, or with offset what follows that point. Each result gives the offset to pass next, to see only what is new.`

const (
	actionList  = "list"
	actionPoll  = "poll"
	actionWait  = "wait"
	actionKill  = "kill"
	actionWrite = "write"

	jobTailBytes = 10_000
	// defaultWait is below the minute after which many clients give up on a call.
	defaultWait   = 30 * time.Second
	firstPollWait = 500 * time.Millisecond
)

type processArgs struct {
	Action  string          `json:"action" jsonschema:"What to do."`
	ID      string          `json:"id,omitempty" jsonschema:"The job's id. Needed for all but list."`
	Offset  *int64          `json:"offset,omitempty" jsonschema:"Show the output from this byte on; 0 is its start."`
	Timeout *float64        `json:"timeout,omitempty" jsonschema:"The most seconds to wait. Default: 30 for wait, 2 for write."`
	Text    string          `json:"text,omitempty" jsonschema:"Typed exactly; end it with a newline to press Enter."`
	Keys    httpapi.KeyList `json:"keys,omitempty" jsonschema:"Such as Enter, Escape, Tab, Up, Ctrl-C."`
	EOF     bool            `json:"eof,omitempty" jsonschema:"End the input."`
}

func (args processArgs) wait(otherwise time.Duration) time.Duration {
	if args.Timeout == nil {
		return otherwise
	}
	return time.Duration(min(max(*args.Timeout, 0), httpapi.MaxWait.Seconds()) * float64(time.Second))
}

func (t *tools) process(ctx context.Context, in invocation, args processArgs) (string, error) {
	var text string
	var err error
	switch {
	case args.Action == actionList:
		return t.listJobs(ctx, in)
	case args.ID == "":
		return "", fmt.Errorf("%s needs the job's id; action=list shows the ids", args.Action)
	case args.Action == actionWrite:
		text, err = t.writeJob(ctx, args)
	case args.Text != "" || len(args.Keys) > 0 || args.EOF:
		return "", fmt.Errorf("text, keys and eof are for action=write, not %s; nothing was done", args.Action)
	case args.Action == actionWait:
		_, err = httpapi.AwaitJob(ctx, t.service, args.ID, args.wait(defaultWait))
	case args.Action == actionKill:
		_, err = t.service.KillJob(ctx, args.ID)
	}
	if err == nil && args.Action != actionWrite {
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

func (t *tools) pollJob(ctx context.Context, args processArgs) (string, error) {
	offset := int64(-jobTailBytes)
	if args.Offset != nil {
		offset = *args.Offset
	}
	read, err := httpapi.ReadJobOutput(ctx, t.service, args.ID, offset, maxBody)
	if err != nil {
		return "", err
	}
	if read.Job.TTY && args.Offset == nil {
		shown, err := t.service.JobScreen(ctx, args.ID)
		return formatScreen(shown, 0), err
	}
	return formatOutput(read, offset), nil
}

// formatOutput shows what was read from offset, and how to read on.
func formatOutput(read httpapi.JobOutput, offset int64) string {
	var text report
	if earlier := read.NextOffset - int64(len(read.Output)); offset < 0 && earlier > 0 {
		text.note(fmt.Sprintf("%d earlier bytes not shown; offset=0 starts from the beginning", earlier))
	} else if read.Skipped > 0 {
		text.note(fmt.Sprintf("%d bytes are no longer kept", read.Skipped))
	}
	if read.Job.TTY {
		read.Output = strings.ReplaceAll(read.Output, "\r\n", "\n")
	}
	text.block(asRendered(read.Output))
	status := fmt.Sprintf("job %s: %s", read.Job.ID, describeJob(read.Job))
	switch left := read.Job.OutputBytes - read.NextOffset; {
	case left > 0:
		status += fmt.Sprintf("; %d more bytes from offset=%d", left, read.NextOffset)
	case read.Job.State != sandbox.JobRunning:
	case read.Job.OutputBytes == 0 && !read.Job.TTY:
		status += "; no output yet (many programs buffer it when it is not a terminal: flush it, as python -u does)"
	default:
		status += fmt.Sprintf("; next offset=%d", read.NextOffset)
	}
	text.note(status)
	return text.String()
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
