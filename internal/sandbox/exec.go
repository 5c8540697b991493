package sandbox

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/text/shellquote"
	"hermes-supervisor/internal/text/truncate"
)

const (
	// MaxCommand bounds a command's text and variables together.
	MaxCommand  = 8 << 20
	maxArgument = 128 << 10
	labelRunes  = 200
)

// Exec implements Service.
func (p *Pool) Exec(ctx context.Context, cmd Command, streams Streams) (result Result, err error) {
	record := CommandRecord{Task: oneLine(cmp.Or(cmd.Task, DefaultTask))}
	if hook := p.config.Hooks.Command; hook != nil {
		defer func(started time.Time) {
			record.Duration, record.ExitCode, record.Err = time.Since(started), result.ExitCode, err
			if err != nil {
				record.ExitCode = ExitCode(err)
			}
			hook(record)
		}(time.Now())
	}
	s, backend, err := p.loadTask(cmd.Task)
	if err != nil {
		return result, err // Without the settings the command cannot be masked, so it is not recorded.
	}
	record.Command = cmd.label(s.SecretValues())
	op, err := cmd.operation(s, record.Command, streams)
	if err != nil {
		return result, err
	}
	op.notices = func(lines []string) {
		for _, line := range lines {
			result.Notices = append(result.Notices, line)
			if streams.Notice != nil {
				streams.Notice(line)
			}
		}
	}
	for _, warning := range p.newWarnings(s) {
		p.emit(Event{Kind: EventWarning, Task: record.Task, Message: warning})
		op.notices([]string{warning})
	}
	askedForTerminal := op.watchForHint(cmd)
	done, err := p.doWith(ctx, s, backend, op)
	if err != nil {
		return result, err
	}
	if done.Exit.Code != 0 && askedForTerminal() {
		op.notices([]string{terminalHint})
	}
	for _, line := range done.Exit.Notices[:min(len(done.Exit.Notices), maxNotices)] {
		op.notices([]string{oneLine(line)})
		if cmd.Direct { // Its caller has only the command's own streams, and shows no notice.
			p.emit(Event{Kind: EventWarning, Task: record.Task, Message: oneLine(line)})
		}
	}
	result.ExitCode, result.TimedOut = done.Exit.Code&0xff, done.Exit.TimedOut
	result.Cwd, result.Duration = done.Exit.Cwd, done.Exit.Duration
	result.CwdBefore = cmp.Or(done.Exit.Before, done.Exit.Cwd)
	if cmd.Background {
		job := jobFrom(done.Job, record.Task)
		job.Command = record.Command
		result.Job, record.Job = &job, job.ID
		started := job
		started.State, started.ExitCode, started.EndedAt = JobRunning, nil, time.Time{}
		p.reportJob(watchedJob{Job: started, Backend: s.Backend, Via: audit.ViaOf(ctx)})
		if s.FiltersEgress() && !p.config.Resident {
			op.notices([]string{"the job has no network until the gateway runs, since that carries the connections under egress rules; start it with: " + s.Command("gateway start")})
		}
		if !s.PersistAcrossProcesses && !p.config.Resident {
			op.notices([]string{"the job ends with this process, since terminal.docker_persist_across_processes is false and no gateway is running"})
		}
	}
	return result, nil
}

func (cmd Command) operation(s settings.Settings, label string, streams Streams) (operation, error) {
	if err := cmd.check(); err != nil {
		return operation{}, err
	}
	asked := wire.Command{
		Workdir: wire.Exact(cmd.Workdir), Stateless: cmd.Stateless || cmd.Direct,
		MergeOutput: cmd.MergeOutput && !cmd.Background && cmd.Terminal == nil, // Those have one stream anyway.
		Configured:  pairs(s.Env), Secrets: pairs(s.Forwarded), Once: pairs(cmd.Env),
		Startup: wire.Startup{SkipBashrc: !s.SourceBashrc},
	}
	if err := hideSecrets(s, &asked); err != nil {
		return operation{}, err
	}
	for _, file := range s.InitFiles {
		asked.Startup.Files = append(asked.Startup.Files, wire.Exact(file))
	}
	if cmd.Direct {
		for _, arg := range cmd.Argv {
			asked.Argv = append(asked.Argv, wire.Exact(arg))
		}
	} else {
		asked.Line = wire.Exact(cmd.line())
	}
	switch {
	case cmd.Timeout != nil:
		asked.Timeout = *cmd.Timeout
	case !cmd.Background && cmd.Terminal == nil:
		asked.Timeout = s.Timeout
	}
	op := operation{task: cmd.Task, progress: streams.Progress}
	if cmd.Background {
		asked.Label = label
		op.request = cmd.jobRequest(asked)
		return op, nil
	}
	if cmd.Terminal != nil {
		asked.Terminal, op.resize = (*wire.Size)(&cmd.Terminal.Size), streams.Resize
		asked.Once = slices.Insert(asked.Once, 0, wire.Exact("TERM="+cmp.Or(cmd.Terminal.Type, "xterm")))
	}
	asked.Stdin, op.input = streams.Stdin != nil, streams.Stdin
	op.stdout, op.stderr = orDiscard(streams.Stdout), orDiscard(streams.Stderr)
	if cmd.MergeOutput {
		op.stderr = op.stdout
	}
	op.request = wire.Request{Op: wire.OpExec, Command: asked}
	return op, nil
}

func orDiscard(w io.Writer) io.Writer {
	if w == nil {
		return io.Discard
	}
	return w
}

func (cmd Command) check() error {
	texts := slices.Concat([]string{cmd.Line, cmd.Workdir}, cmd.Argv, slices.Collect(maps.Values(cmd.Env)))
	for name := range cmd.Env {
		if name == "" || strings.Contains(name, "=") {
			return Errorf(CodeInvalid, "%.60q is not the name of a variable", name)
		}
		texts = append(texts, name)
	}
	if cmd.Terminal != nil {
		texts = append(texts, cmd.Terminal.Type)
	}
	size := 0
	for _, text := range texts {
		size += len(text) + 4 // Each costs a little more than its bytes on the way.
	}
	switch {
	case cmd.Line != "" && len(cmd.Argv) > 0:
		return Errorf(CodeInvalid, "give a shell line or arguments, not both")
	case cmd.Direct && len(cmd.Argv) == 0:
		return Errorf(CodeInvalid, "a direct command has no shell to read a line; give the program and its arguments")
	case cmd.Direct && slices.ContainsFunc(cmd.Argv, func(arg string) bool { return len(arg) >= maxArgument }):
		return Errorf(CodeTooLarge, "an argument is over the %d kB that Linux passes to a program; pass the data on stdin or in a file", maxArgument>>10)
	case cmd.Line == "" && len(cmd.Argv) == 0 && cmd.Terminal == nil:
		return Errorf(CodeInvalid, "the command is empty")
	case cmd.StdinOpen && !cmd.Background:
		return Errorf(CodeInvalid, "only a background job can keep its stdin open")
	case cmd.Timeout != nil && *cmd.Timeout < 0:
		return Errorf(CodeInvalid, "the timeout is negative; use 0 for none")
	case size > MaxCommand:
		return Errorf(CodeTooLarge, "the command and its variables are over %d MB; pass the data on stdin or in a file", MaxCommand>>20)
	case slices.ContainsFunc(texts, func(text string) bool { return strings.ContainsRune(text, 0) }):
		return Errorf(CodeInvalid, "a command, its folder and its variables cannot hold a NUL byte; pass such data on stdin")
	}
	return nil
}

// line returns the command as a shell line.
func (cmd Command) line() string {
	if len(cmd.Argv) == 0 {
		return cmd.Line
	}
	return quoteAll(cmd.Argv)
}

func quoteAll[S ~string](argv []S) string {
	words := make([]string, len(argv))
	for i, arg := range argv {
		words[i] = shellquote.Word(string(arg))
	}
	return strings.Join(words, " ")
}

// label returns the start of the command with the secrets masked. They are masked before it is
// cut, so that half of one cannot show.
func (cmd Command) label(secrets []string) string {
	text := cmp.Or(cmd.Line, strings.Join(cmd.Argv, " "), "(interactive shell)")
	for _, secret := range slices.SortedFunc(slices.Values(secrets), func(a, b string) int { return len(b) - len(a) }) {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return truncate.First(text, labelRunes)
}

func pairs(env map[string]string) []wire.Exact {
	var list []wire.Exact
	for name, value := range env {
		list = append(list, wire.Exact(name+"="+value))
	}
	return list
}
