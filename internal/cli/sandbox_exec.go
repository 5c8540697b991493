package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/pipesize"
)

// commandFlags adds the flags that exec and shell share.
func commandFlags(cmd *cobra.Command, command *sandbox.Command) {
	taskFlag(cmd, &command.Task)
	cmd.Flags().StringVarP(&command.Workdir, "workdir", "w", "", "the folder to run in, this once")
	command.Env = map[string]string{}
	cmd.Flags().VarP(variables(command.Env), "env", "e", "set a variable, this once; NAME alone passes on its value here")
}

// variables is a flag that collects NAME=value.
type variables map[string]string

func (variables) Type() string   { return "NAME=value" }
func (variables) String() string { return "" }

func (v variables) Set(text string) error {
	name, value, given := strings.Cut(text, "=")
	if !given {
		value, given = os.LookupEnv(name)
	}
	if !given || name == "" {
		return errors.New("use NAME=value, or the NAME of a variable that is set")
	}
	v[name] = value
	return nil
}

func newSandboxExec(s *session) *cobra.Command {
	var command sandbox.Command
	cmd := &cobra.Command{
		Use:   "exec [flags] -- COMMAND...",
		Short: "Run a command in the sandbox",
		Long: `Run a command in the sandbox. One argument is a shell line; several are a program and its arguments.
The working folder and exported variables carry over to the next command.

The exit code is the command's own, or 124 (timed out), 125 (the sandbox failed),
126 (bad working folder) or 130 (interrupted).`,
		Example: `  hermes sandbox exec -- 'cd app && export DEBUG=1'
  hermes sandbox exec --timeout 600 -- make test
  hermes sandbox exec -i -- 'wc -l' < notes.txt
  hermes sandbox exec --background -- 'python3 -m http.server'`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 || args[0] == "" {
				return errors.New("no command; for example: hermes sandbox exec -- 'uname -a'")
			}
			return nil
		},
	}
	cmd.Flags().SetInterspersed(false)
	commandFlags(cmd, &command)
	cmd.Flags().Var(optionalDuration{&command.Timeout}, "timeout", "seconds, or a duration such as 5m; 0 is none (default: terminal.timeout, but none for a job)")
	cmd.Flags().BoolVar(&command.Background, "background", false, "start it as a job, and print the job's id")
	withStdin := cmd.Flags().BoolP("interactive", "i", false, "pass standard input on to it")
	cmd.RunE = s.withSandbox(func(ctx context.Context, service sandbox.Service, args []string) error {
		if *withStdin && command.Background {
			return exitcode.Errorf(exitcode.Usage, "a background job has no standard input; copy the data in with `hermes sandbox cp`")
		}
		if command.Argv = args; len(args) == 1 {
			command.Line, command.Argv = args[0], nil
		}
		streams := s.commandStreams()
		if *withStdin {
			streams.Stdin = s.in
		}
		return s.commandEnded(service.Exec(ctx, command, streams))
	})
	return cmd
}

func (s *session) commandStreams() sandbox.Streams {
	// A closed pipe must come back as an error, so that the command is ended and the sandbox closed.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	useOneProcessor()
	return sandbox.Streams{Stdout: pipesize.Of(s.out), Stderr: s.errOut, Notice: s.notice, Progress: s.pullProgress()}
}

// useOneProcessor is for a process that only passes bytes on. With a second processor, the
// runtime wakes another thread for each piece, which costs more than the piece does.
func useOneProcessor() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
}

// commandEnded turns the outcome of a command into this program's.
func (s *session) commandEnded(result sandbox.Result, err error) error {
	switch {
	case errors.Is(err, syscall.EPIPE) && sandbox.CodeOf(err) != sandbox.CodeLost:
		return exitcode.Silently(128 + int(syscall.SIGPIPE))
	case err != nil:
		return exitcode.With(sandbox.ExitCode(err), err)
	case result.TimedOut:
		return exitcode.Errorf(sandbox.ExitTimeout, "the command timed out and was ended; give it longer with --timeout, or use --background")
	case result.Job != nil:
		fmt.Fprintln(s.out, result.Job.ID)
	}
	return exitcode.Silently(result.ExitCode)
}

func newSandboxShell(s *session) *cobra.Command {
	var command sandbox.Command
	cmd := &cobra.Command{
		Use: "shell", Short: "Open an interactive shell in the sandbox", Args: cobra.NoArgs,
		Long: "Open an interactive shell in the sandbox. It starts with the folder and variables that\n" +
			"commands have left, and does not change them.",
		Example: "  docker exec -it hermes hermes -p coder sandbox shell",
	}
	commandFlags(cmd, &command)
	cmd.RunE = s.withSandbox(func(ctx context.Context, service sandbox.Service, _ []string) error {
		if !isTerminal(s.in) {
			return exitcode.Errorf(exitcode.Usage, "the shell needs a terminal: use `docker exec -it`, or run a script with `hermes sandbox exec -i -- sh`")
		}
		return s.commandEnded(s.runOnTerminal(ctx, service, command))
	})
	return cmd
}

func (s *session) runOnTerminal(ctx context.Context, service sandbox.Service, command sandbox.Command) (sandbox.Result, error) {
	streams := s.commandStreams()
	// Making the sandbox can take minutes, in which Ctrl-C has to work. So that comes before raw mode.
	if _, err := service.Exec(ctx, sandbox.Command{Task: command.Task, Line: ":", Stateless: true}, streams); err != nil {
		return sandbox.Result{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	streams.Stdin, streams.Resize = s.in, s.terminalSizes(ctx)
	command.Terminal = &sandbox.Terminal{Type: os.Getenv("TERM"), Size: s.terminalSize()}
	before, err := term.MakeRaw(int(s.in.Fd()))
	if err != nil {
		return sandbox.Result{}, err
	}
	defer term.Restore(int(s.in.Fd()), before) //nolint:errcheck // It fails only if the terminal is gone.
	return service.Exec(ctx, command, streams)
}

func (s *session) terminalSize() sandbox.Size {
	cols, rows, err := term.GetSize(int(s.in.Fd()))
	if err != nil || cols == 0 || rows == 0 {
		return sandbox.Size{Rows: 24, Cols: 80}
	}
	return sandbox.Size{Rows: uint16(rows), Cols: uint16(cols)} // The kernel keeps them in 16 bits.
}

// terminalSizes gives the terminal's size each time that it changes.
func (s *session) terminalSizes(ctx context.Context) <-chan sandbox.Size {
	changed := make(chan os.Signal, 1)
	signal.Notify(changed, syscall.SIGWINCH)
	sizes := make(chan sandbox.Size)
	go func() {
		defer signal.Stop(changed)
		for {
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
			select {
			case sizes <- s.terminalSize():
			case <-ctx.Done():
				return
			}
		}
	}()
	return sizes
}
