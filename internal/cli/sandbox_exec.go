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
  hermes sandbox exec --background -- 'python3 -m http.server'
  hermes sandbox exec --background -t -- python3`,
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
	withStdin := cmd.Flags().BoolP("interactive", "i", false, "pass standard input on to it; for a job, keep its stdin open")
	withTerminal := cmd.Flags().BoolP("tty", "t", false, "run it on a terminal")
	cmd.RunE = s.withSandbox(func(ctx context.Context, service sandbox.Service, args []string) error {
		if command.Argv = args; len(args) == 1 {
			command.Line, command.Argv = args[0], nil
		}
		if *withTerminal && !command.Background && isTerminal(s.in) {
			return s.commandEnded(s.runOnTerminal(ctx, service, command))
		}
		streams := s.commandStreams()
		if *withTerminal {
			command.Terminal = &sandbox.Terminal{Size: s.terminalSize()}
		}
		switch {
		case *withStdin && command.Background:
			command.StdinOpen = true
			s.warnOfUnreadStdin()
		case *withStdin:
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

// useOneProcessor speeds up a process that only copies bytes. With a second processor the runtime wakes
// another thread for each chunk, which costs more than copying the chunk.
func useOneProcessor() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
}

// commandEnded turns a sandbox command's result into this program's exit status.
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
