package launch

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/supervisor/launch/probe"
	"hermes-supervisor/internal/supervisor/reaper"
)

const (
	// Readiness is asked often at first, since most services are quick, and then less often.
	firstReadyPause = 10 * time.Millisecond
	maxReadyPause   = 500 * time.Millisecond
	// readyTryTimeout bounds one try; the spec's timeout bounds them all.
	readyTryTimeout = 10 * time.Second
)

func (l *Launcher) awaitReady(ctx context.Context, e services.Spawn) {
	var last string
	for pause := firstReadyPause; ; pause = min(pause*3/2, maxReadyPause) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		problem := l.check(ctx, e.Spec, *e.Ready.Check, readyTryTimeout)
		if ctx.Err() != nil {
			return
		}
		if problem == "" || problem != last {
			l.loop.Post(services.Checked{Run: e.Run, Problem: problem})
		}
		if last = problem; problem == "" {
			return
		}
	}
}

// awaitNotice waits for a newline on the readiness pipe. The pipe stays open until the run
// ends, so that a second notice does not kill the service with SIGPIPE.
func (l *Launcher) awaitNotice(id services.Run, notice *os.File) {
	for in := bufio.NewReaderSize(notice, 64); ; {
		b, err := in.ReadByte()
		if err == io.EOF {
			l.loop.Post(services.Checked{Run: id, Problem: "it closed its notify_fd without writing a newline"})
		}
		if err != nil {
			return
		}
		if b == '\n' {
			l.loop.Post(services.Checked{Run: id})
			return
		}
	}
}

func (l *Launcher) checkHealth(ctx context.Context, e services.Probe) {
	problem := l.check(ctx, e.Spec, e.Spec.Health.Check, e.Spec.Health.Timeout)
	l.loop.Post(services.Checked{Run: e.Run, Problem: problem})
}

// check returns what is wrong, or "".
func (l *Launcher) check(ctx context.Context, spec *services.Spec, check services.Check, timeout time.Duration) string {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var err error
	switch {
	case check.TCP != "":
		err = probe.TCP(ctx, check.TCP)
	case check.HTTP != "":
		err = probe.HTTP(ctx, check.HTTP, check.Socket)
	default:
		err = l.runCheck(ctx, spec, check.Exec)
	}
	switch {
	case err == nil:
		return ""
	case ctx.Err() != nil:
		return fmt.Sprintf("no answer within %s", timeout)
	}
	return err.Error()
}

// runCheck runs a command as the service is run. Its output is dropped: it could hold the
// service's secrets, and a reason is shown to everyone.
func (l *Launcher) runCheck(ctx context.Context, spec *services.Spec, argv []string) error {
	exited := make(chan reaper.Exit, 1)
	var pid int
	err := l.workers.Do(func() error {
		cmd, err := l.Command(spec.Process, argv)
		if err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
		cmd.Files, cmd.KeepGroup = []*os.File{l.null, l.null, l.null}, false
		cmd.Exited = func(how reaper.Exit) { exited <- how }
		pid, err = l.reaper.Start(cmd)
		return err
	})
	if err != nil {
		return fmt.Errorf("the check could not start: %w", err)
	}
	select {
	case how := <-exited:
		if how.Code != 0 {
			return fmt.Errorf("the check %s", services.Exit{Code: how.Code, Signal: how.Signal})
		}
		return nil
	case <-ctx.Done():
		return cmp.Or(l.reaper.Signal(pid, syscall.SIGKILL, true), ctx.Err())
	}
}
