package fast

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/pflag"

	"hermes-supervisor/internal/cli/sandboxcmd"
	"hermes-supervisor/internal/config/site"
	"hermes-supervisor/internal/sandbox/remote/frame"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/pipesize"
)

// execCall is a `hermes sandbox exec` that has reached its server, and has sent nothing yet.
type execCall struct {
	sandboxcmd.Exec
	site site.Site
	conn *frame.Conn
}

// parseExec reads a command line that has no flag but -p before the words `sandbox exec`.
func parseExec(args []string) (exec sandboxcmd.Exec, profile string, ok bool) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SetInterspersed(false)
	sandboxcmd.ProfileFlag(flags, &profile)
	for _, word := range []string{"sandbox", "exec"} {
		if flags.Parse(args) != nil || flags.ArgsLenAtDash() >= 0 || flags.Arg(0) != word {
			return exec, "", false
		}
		args = flags.Args()[1:]
	}
	exec.AddFlags(flags)
	// With no arguments Parse would keep those of the last call.
	ok = len(args) > 0 && flags.Parse(args) == nil && exec.TakeArgs(flags.Args()) == nil
	return exec, profile, ok
}

func prepareExec(args []string) (execCall, bool) {
	exec, flag, ok := parseExec(args)
	if !ok || exec.Background || exec.Terminal {
		return execCall{}, false
	}
	here, err := site.Find(func() (site.Site, error) { return site.Site{}, errors.ErrUnsupported })
	if err != nil || here.DataDir == "" {
		return execCall{}, false
	}
	here.Confine()
	profile, err := here.Choose(flag)
	if err != nil {
		return execCall{}, false
	}
	conn, err := frame.Connect(context.Background(), paths.FindRunDir().GatewaySocket(profile.Name))
	return execCall{exec, here, conn}, err == nil
}

func (c execCall) run() int {
	ctx, interrupt := context.WithCancel(context.Background())
	defer interrupt()
	// Catching signals starts three threads, so it is done while the server starts the command. Until then
	// a signal ends this process, and that ends the command.
	sent := func(context.Context) {
		signals := make(chan os.Signal, 1)
		signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
		go func() { <-signals; interrupt() }()
		sandboxcmd.PrepareToCopy()
	}
	err := sandboxcmd.Await(ctx, func() error { return c.send(ctx, sent) })
	switch {
	case errors.Is(err, context.Canceled):
		return 128 + int(syscall.SIGINT)
	case err != nil && err.Error() != "":
		fmt.Fprintln(os.Stderr, "hermes:", c.site.AdviseError(err.Error()))
	}
	return exitcode.Code(err)
}

func (c execCall) send(ctx context.Context, sent func(context.Context)) error {
	notice := func(line string) { fmt.Fprint(os.Stderr, sandboxcmd.Notice(os.Stderr, line)) }
	streams := frame.Streams{Stdout: pipesize.Of(os.Stdout), Stderr: os.Stderr, Notice: notice, Progress: sandboxcmd.Progress(os.Stderr, notice), Sent: sent}
	if c.Stdin {
		streams.Stdin = pipesize.Of(os.Stdin)
	}
	result, err := c.conn.Exec(ctx, frame.Command{Via: "cli", Task: c.Task, Line: c.Line, Argv: c.Argv, Workdir: c.Workdir, Env: c.Env, Timeout: c.Timeout}, streams)
	switch failure, answered := errors.AsType[*frame.Error](err); {
	case answered:
		return sandboxcmd.Failed(err, failure.Code)
	case errors.Is(err, frame.ErrBroken):
		return sandboxcmd.Failed(frame.ErrLost, "")
	case err != nil:
		return sandboxcmd.Failed(err, "")
	}
	return sandboxcmd.Ended(result.ExitCode, result.TimedOut)
}
