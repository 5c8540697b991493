package sandbox

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sandbox/wire"
)

// attempts bounds the recoveries for one request.
const attempts = 6

// operation is a request and what to do with the frames that belong to it.
type operation struct {
	task    string
	request wire.Request
	purpose Purpose

	input          io.Reader
	resize         <-chan Size
	stdout, stderr io.Writer
	entry          func(wire.Frame) error
	progress       func(string)
	// incoming, if set, allows sandboxd to open streams while the request lasts, and serves each.
	incoming func(wire.Opening, net.Conn)
	// notices is given what has happened to the sandbox, just before the request is let go.
	notices func([]string)
	// complete, if set, fills in what the request needs to know of the sandbox that it goes to.
	complete func(context.Context, *link, *wire.Request) error
	// holdsStore is set by a caller that has the lock of the task's checkpoints, and so waits for no restore.
	holdsStore bool
}

func (op operation) runsCommand() bool {
	return op.request.Op == wire.OpExec || op.request.Op == wire.OpStartJob || op.request.Op == wire.OpStartInteractive
}

// do carries out an operation under the settings in force.
func (p *Pool) do(ctx context.Context, op operation) (wire.Done, error) {
	s, backend, err := p.loadTask(op.task)
	if err != nil {
		return wire.Done{}, err
	}
	return p.doWith(ctx, s, backend, op)
}

// doWith carries out an operation at most once. Up to Ready nothing has happened, so a failure is
// met by recovering and asking again; from Go on it is final.
func (p *Pool) doWith(ctx context.Context, s settings.Settings, backend Backend, op operation) (wire.Done, error) {
	t, err := p.enter(op.task)
	if err != nil {
		return wire.Done{}, err
	}
	defer p.leave(t, s)
	defer p.keepAwake(ctx, t, op.request.Op)()
	if err := p.awaitRestore(ctx, t, s, op); err != nil {
		return wire.Done{}, err
	}
	for attempt := 1; ; attempt++ {
		c, err := p.prepare(ctx, t, s, backend, op)
		if err == nil {
			defer c.close()
			if op.notices != nil {
				op.notices(t.takeNotices())
			}
			return c.run(ctx, op)
		}
		if ctx.Err() != nil {
			return wire.Done{}, ctx.Err()
		}
		if _, again := errors.AsType[unreached](err); !again {
			return wire.Done{}, err
		}
		if attempt == attempts || errors.Is(err, errNoAnswer) {
			return wire.Done{}, Errorf(CodeFailed, "cannot reach sandboxd in the sandbox (%.200s); nothing was run. If the sandbox is "+
				"at a limit (terminal.container_pids, terminal.container_memory) or damaged, `hermes sandbox reset` makes a new one", oneLine(err.Error()))
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Duration((attempt-1)*(attempt-1)) * 20 * time.Millisecond):
		}
	}
}

// unreached is a failure to reach sandboxd, which connecting again may fix.
type unreached struct{ error }

func (u unreached) Unwrap() error { return u.error }

// retryable marks an error from await as worth another attempt, unless the engine is away.
func retryable(err error) error {
	if CodeOf(err) == CodeNoEngine {
		return err
	}
	return unreached{err}
}

// deliver hands on a frame that is not a request's last.
func (op operation) deliver(frame wire.Frame, taken <-chan struct{}) (err error) {
	switch {
	case frame.Kind == wire.KindStdout && op.stdout != nil:
		_, err = op.stdout.Write(frame.Payload)
	case frame.Kind == wire.KindStderr && op.stderr != nil:
		_, err = op.stderr.Write(frame.Payload)
	case frame.Kind == wire.KindEntry && op.entry != nil:
		err = op.entry(frame)
	case frame.Kind == wire.KindInputTaken && len(taken) > 0:
		<-taken
	default:
		err = wire.Unexpected(frame)
	}
	return err
}
