package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"hermes-supervisor/internal/cli/sandboxcmd"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/screen"
	"hermes-supervisor/internal/sys/exitcode"
)

// warnOfUnreadStdin is for `echo data | hermes sandbox exec --background -i`, which reads none of the data.
func (s *session) warnOfUnreadStdin() {
	if info, err := s.in.Stat(); err == nil && info.Mode()&fs.ModeCharDevice == 0 {
		s.notice("the job's stdin stays open, and gets nothing from this command's; send that with `hermes sandbox job write -i ID`")
	}
}

func newJobWrite(s *session) *cobra.Command {
	var in sandbox.Input
	cmd := &cobra.Command{
		Use: "write ID [TEXT]", Short: "Type text or keys into a job, or end its input",
		Long: "Type into a job that was started with -t or -i: first the text, exactly as it is, then the keys.\n" +
			"A key is " + screen.KeyNames + ".",
		Example: `  hermes sandbox job write 3fa2c91b 'print(6 * 7)' --enter
  hermes sandbox job write 3fa2c91b --keys Escape,:,w,q,Enter
  hermes sandbox job write 3fa2c91b -i --eof < data.csv`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				return nil
			}
			return takes("ID", "TEXT")(cmd, args)
		},
	}
	cmd.Flags().StringSliceVarP(&in.Keys, "keys", "k", nil, "keys to press after the text, such as Escape,Up,Ctrl-C")
	enter := cmd.Flags().Bool("enter", false, "press Enter last")
	cmd.Flags().BoolVar(&in.EOF, "eof", false, "then end the input; on a terminal, press Ctrl-D")
	fromStdin := cmd.Flags().BoolP("stdin", "i", false, "read the text from standard input, which keeps a password out of the process list")
	cmd.RunE = s.withSandbox(func(ctx context.Context, service sandbox.Service, args []string) (err error) {
		if *enter {
			in.Keys = append(in.Keys, "Enter")
		}
		switch in.Text = strings.Join(args[1:], ""); {
		case *fromStdin && len(args) > 1:
			return exitcode.Errorf(exitcode.Usage, "give TEXT or -i, not both")
		case *fromStdin:
			in.Text, err = interruptible(ctx, func() (string, error) {
				text, err := io.ReadAll(io.LimitReader(s.in, sandbox.MaxInput+1))
				return string(text), err
			})
		case in.OnlyResizes():
			return exitcode.Errorf(exitcode.Usage, "there is nothing to type; give TEXT, --keys, --enter or --eof")
		}
		if err == nil {
			_, err = service.WriteJob(ctx, args[0], in)
		}
		return err
	})
	return cmd
}

func newJobScreen(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use: "screen ID", Short: "Print what a job's terminal shows, as plain text", Args: takes("ID"),
		Example: "  hermes sandbox job screen 3fa2c91b",
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = s.withSandbox(func(ctx context.Context, service sandbox.Service, args []string) error {
		shown, err := service.JobScreen(ctx, args[0])
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(s.out, shown)
		}
		_, err = fmt.Fprintln(s.out, shown.Text)
		return err
	})
	return cmd
}

func newJobAttach(s *session) *cobra.Command {
	var options sandbox.AttachOptions
	cmd := &cobra.Command{
		Use: "attach ID", Short: "Join a job's terminal; Ctrl-] leaves it running", Args: takes("ID"),
		Long: "Join a job that was started with -t or -i: replay its output, and pass on what you type and the size\n" +
			"of your terminal. Ctrl-] detaches, and the job goes on. If the job ends, the exit code is its own.",
		Example: "  docker exec -it hermes hermes sandbox job attach 3fa2c91b",
	}
	cmd.Flags().Int64Var(&options.Offset, "offset", 0, "replay from this byte of the output; if negative, counted back from the last")
	cmd.RunE = s.withSandbox(func(ctx context.Context, service sandbox.Service, args []string) error {
		output, err := s.attach(ctx, service, args[0], options)
		if err == nil && output.Job.State == sandbox.JobRunning {
			s.notice(fmt.Sprintf("detached at offset %d; job %s goes on", output.Next, output.Job.ID))
			return nil
		}
		return jobEnded(output.Job, err)
	})
	return cmd
}

// resetModes undoes what a full-screen program has set: the alternate screen, a scrolling region, a hidden
// cursor, the keys' modes, mouse and focus reports, bracketed paste and colours.
const resetModes = "\x1b7\x1b[?1049l\x1b7\x1b[r\x1b8\x1b[?25h\x1b[?1l\x1b>\x1b[>4m\x1b[?1000;1002;1003;1004;1006;2004l\x1b[m\r\n"

func (s *session) attach(ctx context.Context, service sandbox.Service, id string, options sandbox.AttachOptions) (sandbox.Output, error) {
	start, err := sandbox.ReplayStart(ctx, service, id, options.Offset)
	if err != nil {
		return start, err
	}
	if options.Offset = start.Next; start.Skipped > 0 {
		s.notice(fmt.Sprintf("%d bytes of the job's output are no longer kept, and were left out", start.Skipped))
	}
	ctx, detach := context.WithCancel(ctx)
	defer detach()
	streams := s.commandStreams()
	keys := &keyboard{source: s.in, typed: isTerminal(s.in), detached: ctx.Done(), detach: detach}
	streams.Stdin = keys
	if keys.typed && start.Job.TTY {
		// This replies to a query that the program may be waiting on, which the replay leaves out.
		if _, err := service.JobScreen(ctx, id); err != nil {
			return start, err
		}
		options.Size, streams.Resize = s.terminalSize(), s.terminalSizes(ctx)
		streams.Stdout = screen.WithoutQueries(s.out, start.Job.OutputBytes-start.Next)
		before, err := term.MakeRaw(int(s.in.Fd()))
		if err != nil {
			return start, err
		}
		defer term.Restore(int(s.in.Fd()), before) //nolint:errcheck // It fails only if the terminal is gone.
		if isTerminal(s.out) {
			defer fmt.Fprint(s.out, resetModes)
		}
	}
	return service.AttachJob(ctx, id, options, streams)
}

// keyboard is the input of an attached client. It ends at Ctrl-], which detaches. The end of a pipe does
// not, so that `echo ls | hermes sandbox job attach` shows what follows.
type keyboard struct {
	source   io.Reader
	typed    bool
	ended    bool
	detached <-chan struct{}
	detach   func()
}

func (k *keyboard) Read(p []byte) (int, error) {
	const detachKey = 0x1d
	if k.ended {
		return 0, io.EOF
	}
	n, err := k.source.Read(p)
	if at := bytes.IndexByte(p[:n], detachKey); at >= 0 && k.typed {
		k.ended = true
		time.AfterFunc(sandboxcmd.StuckTimeout, k.detach) // The job may never read what was typed before.
		return at, nil
	}
	if errors.Is(err, io.EOF) && !k.typed {
		<-k.detached
	}
	return n, err
}
