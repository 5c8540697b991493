package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"hermes-supervisor/internal/cli/sandboxcmd"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sys/exitcode"
)

func newSandboxShell(s *session) *cobra.Command {
	var place sandboxcmd.Place
	cmd := &cobra.Command{
		Use: "shell", Short: "Open an interactive shell in the sandbox", Args: cobra.NoArgs,
		Long: "Open an interactive shell in the sandbox. It starts with the folder and variables that\n" +
			"commands have left, and does not change them.",
		Example: "  docker exec -it hermes hermes -p coder sandbox shell",
	}
	place.AddFlags(cmd.Flags())
	cmd.RunE = s.withSandbox(func(ctx context.Context, service sandbox.Service, _ []string) error {
		if !isTerminal(s.in) {
			return exitcode.Errorf(exitcode.Usage, "the shell needs a terminal: use `docker exec -it`, or run a script with `hermes sandbox exec -i -- sh`")
		}
		return s.commandEnded(s.runOnTerminal(ctx, service, commandAt(place)))
	})
	return cmd
}

func (s *session) runOnTerminal(ctx context.Context, service sandbox.Service, command sandbox.Command) (sandbox.Result, error) {
	streams := s.commandStreams()
	// Create the sandbox before entering raw mode: creation can take minutes, and Ctrl-C must work meanwhile.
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

// terminalSizes sends the terminal's size each time that it changes.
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
