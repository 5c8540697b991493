package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/cli/sandboxcmd"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sys/pipesize"
)

func commandAt(place sandboxcmd.Place) sandbox.Command {
	return sandbox.Command{Task: place.Task, Workdir: place.Workdir, Env: place.Env}
}

func newSandboxExec(s *session) *cobra.Command {
	var flags sandboxcmd.Exec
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
		Args: func(_ *cobra.Command, args []string) error { return flags.TakeArgs(args) },
	}
	flags.AddFlags(cmd.Flags())
	cmd.RunE = s.withSandbox(func(ctx context.Context, service sandbox.Service, _ []string) error {
		command := commandAt(flags.Place)
		command.Line, command.Argv, command.Timeout, command.Background = flags.Line, flags.Argv, flags.Timeout, flags.Background
		if flags.Terminal && !command.Background && isTerminal(s.in) {
			return s.commandEnded(s.runOnTerminal(ctx, service, command))
		}
		streams := s.commandStreams()
		if flags.Terminal {
			command.Terminal = &sandbox.Terminal{Size: s.terminalSize()}
		}
		switch {
		case flags.Stdin && command.Background:
			command.StdinOpen = true
			s.warnOfUnreadStdin()
		case flags.Stdin:
			streams.Stdin = pipesize.Of(s.in)
		}
		return s.commandEnded(service.Exec(ctx, command, streams))
	})
	return cmd
}

func (s *session) commandStreams() sandbox.Streams {
	sandboxcmd.PrepareToCopy()
	return sandbox.Streams{Stdout: pipesize.Of(s.out), Stderr: s.errOut, Notice: s.notice, Progress: sandboxcmd.Progress(s.errOut, s.notice)}
}

// commandEnded turns a sandbox command's result into this program's exit status.
func (s *session) commandEnded(result sandbox.Result, err error) error {
	if err != nil {
		return sandboxcmd.Failed(err, string(sandbox.CodeOf(err)))
	}
	if result.Job != nil {
		fmt.Fprintln(s.out, result.Job.ID)
	}
	return sandboxcmd.Ended(result.ExitCode, result.TimedOut)
}
