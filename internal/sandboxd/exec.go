package sandboxd

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"time"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sandboxd/proc"
	"hermes-supervisor/internal/sandboxd/shell"
	"hermes-supervisor/internal/sys/pipesize"
	"hermes-supervisor/internal/text/shellquote"
)

// The exit codes of a command that did not end by itself.
const (
	codeTimedOut      = 124
	codeLost          = 125
	codeNotExecutable = 126
	codeNotFound      = 127
	codeKilled        = 137
)

// command is a request's shell, and the state in which it started.
type command struct {
	*child
	// launch is how its shell was started.
	launch   launch
	state    shell.State
	layers   shell.Layers
	defined  shell.Loaded
	shellDir string
	hits     proc.Hits
	notices  []string
}

// begin starts a shell for a request, and feeds it the line once the client has said go. The
// shell starts up while that frame is on its way.
func (s *server) begin(c *channel, l launch) (*command, error) {
	asked := c.request.Command
	if len(asked.Argv) > 0 {
		return s.beginDirect(c, l)
	}
	login := s.shell.login.get(asked.Startup)
	notices := s.trust.apply(s.at, &asked, login.Env)
	cmd := &command{notices: notices, layers: shell.Layers{
		Login: login.Env, Configured: shell.ParseEnv(asked.Configured),
		Secrets: shell.ParseEnv(asked.Secrets), Once: shell.ParseEnv(asked.Once),
	}}
	cmd.state, cmd.hits = s.shell.current(), s.limits.Hits()
	var notice string
	if cmd.shellDir, notice = folder(cmd.state, c.request.Start); notice != "" {
		cmd.notices = append(cmd.notices, notice)
	}
	var err error
	if l.dir, err = workdir(cmd.shellDir, asked.Workdir); err != nil {
		return nil, err
	}
	l.env = environment(cmd.state, cmd.layers, l.dir)
	cmd.launch = l
	if cmd.child, err = s.shellFor(l); err != nil {
		return nil, err
	}
	if err := c.ready(); err != nil {
		cmd.close()
		return nil, err
	}
	if notice != "" {
		s.shell.update(cmd.layers.Secrets, func(state *shell.State) { state.Cwd = "" })
	}
	line := string(asked.Line)
	if line == "" && l.terminal != nil {
		line = `\exec ` + shellquote.Word(cmd.shell) + " -i" // The backslash keeps it from saving the state.
	} else if l.terminal != nil && !cmd.isBash() {
		// Without job control, ash and dash give up at a Ctrl-C that the program has handled. Nothing
		// could resume a program after Ctrl-Z.
		line = "trap '' TSTP; set -m; " + line
	}
	cmd.defined = cmd.state.Load(login.Definitions, line, l.env)
	cmd.feed(line, cmd.defined.Given)
	return cmd, nil
}

func environment(state shell.State, layers shell.Layers, dir string) shell.Env {
	env := state.Env(layers)
	env["PWD"] = dir
	return env
}

func (s *server) exec(c *channel) (wire.Done, error) {
	asked := c.request.Command
	cmd, err := s.begin(c, launch{stdin: asked.Stdin, stdout: true, stderr: !asked.MergeOutput, terminal: asked.Terminal})
	if unrunnable, ok := errors.AsType[*unrunnableError](err); ok {
		return unrunnable.answer(c)
	}
	if err != nil {
		return wire.Done{}, err
	}
	started := time.Now()
	unwatch := s.network.Watch(cmd.process.Tree, asked, nil)
	pumps := cmd.connect(c)
	direct := len(asked.Argv) > 0
	if !direct {
		s.overlapSpare(cmd.launch)
	}
	how := cmd.wait(c.left.Done(), asked.Timeout, cmd.process.Exited)
	cmd.notices = append(cmd.notices, unwatch()...)
	exit := wire.Exit{Code: codeTimedOut, TimedOut: how == endedByTimeout, Duration: time.Since(started)}
	if how == endedItself {
		exit.Code = cmd.process.Code
		if !asked.Stateless {
			s.keepState(cmd, c.request)
		}
	}
	exit.Notices = slices.Concat(cmd.notices, s.checkLimits(cmd))
	cwd := cmd.shellDir
	if !direct {
		cwd, _ = folder(s.shell.current(), c.request.Start)
	}
	exit.Cwd, exit.Before = fmt.Sprintf("%.4096s", cwd), fmt.Sprintf("%.4096s", cmd.shellDir)
	finish(pumps...)
	// While the ledger names a tree, a kill of this server ends what the command left running.
	if syscall.Kill(-cmd.process.Tree.Leader, 0) == nil {
		cmd.close()
	} else {
		c.cleanup = cmd.close
	}
	if !direct {
		cmd.layers.Once = nil
		next := launch{dir: cwd, env: environment(s.shell.current(), cmd.layers, cwd), stdin: asked.Stdin, stdout: true, stderr: !asked.MergeOutput}
		s.prepareSpare(next, exit.Code == 0)
	}
	return wire.Done{Exit: exit}, c.left.Err()
}

// connect joins the command's streams to the channel.
func (cmd *command) connect(c *channel) []*pump {
	as := func(kind wire.Kind) func(*wire.Chunk, int) error {
		return func(chunk *wire.Chunk, n int) error { return c.out.SendChunk(kind, chunk, n) }
	}
	pumps := []*pump{startPump(cmd.stdout, as(wire.KindStdout))}
	onTerminal := c.request.Command.Terminal != nil
	if onTerminal {
		go cmd.followSize(c)
	}
	if cmd.stderr != nil {
		pumps = append(pumps, startPump(cmd.stderr, as(wire.KindStderr)))
	}
	if c.request.Command.Stdin {
		go func() {
			// Input that was cut short must not look complete, so only its real end closes the pipe.
			if _, err := io.Copy(pipesize.Of(cmd.stdin), &inputReader{channel: c}); err != nil {
				return
			}
			if onTerminal {
				_, _ = cmd.stdin.WriteString("\x04") // It may have exited already.
			} else {
				cmd.stdin.Close()
			}
		}()
	}
	return pumps
}

func (cmd *command) followSize(c *channel) {
	for {
		select {
		case size := <-c.resized:
			_ = resize(cmd.stdout, size) // It may have exited already.
		case <-c.left.Done():
			return
		}
	}
}

// keepState makes the state in which a command ended the one that the next starts with.
func (s *server) keepState(cmd *command, request wire.Request) {
	report, ok := cmd.report()
	if !ok {
		return // The shell was killed.
	}
	changes, tooLarge := cmd.state.ChangesIn(report.Env, cmd.layers)
	defined, dropped := cmd.defined.ChangesIn(report.Definitions, cmd.layers.Secrets)
	if tooLarge = append(tooLarge, dropped...); len(tooLarge) > 0 {
		cmd.notices = append(cmd.notices, fmt.Sprintf("too large to keep for the next command: %.500s", strings.Join(tooLarge, ", ")))
	}
	s.shell.update(cmd.layers.Secrets, func(state *shell.State) {
		state.Changes, state.Defined = changes, defined
		if request.Command.Workdir == "" && strings.HasPrefix(report.Cwd, "/") {
			state.Start, state.Cwd = request.Start, wire.Exact(report.Cwd)
		}
	})
}

// checkLimits says which limits were hit while a command ran. If what the command left running
// fills the sandbox, it is ended, because otherwise no command could be run to end it.
func (s *server) checkLimits(cmd *command) (notices []string) {
	hits := s.limits.Hits()
	if hits.Memory > cmd.hits.Memory {
		notices = append(notices, "the sandbox hit its memory limit and a process was killed; raise terminal.container_memory if it needs more")
	}
	if hits.Processes > cmd.hits.Processes {
		ended := ""
		if s.limits.Crowded() {
			cmd.process.Tree.End()
			ended = ", so what the command left running was ended"
		}
		notices = append(notices, "the sandbox hit its process limit"+ended+"; raise terminal.container_pids if it needs more")
	}
	return notices
}
