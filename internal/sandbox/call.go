package sandbox

import (
	"cmp"
	"context"
	"errors"
	"io"
	"syscall"
	"time"

	"github.com/hashicorp/yamux"

	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/text/truncate"
)

const (
	// attempts bounds the recoveries for one request.
	attempts = 6
	// endTimeout is how long a caller that cancels waits for sandboxd to end the command.
	endTimeout = 2 * time.Second
	// overdue is how long after its timeout a command may be silent before sandboxd counts as broken.
	overdue = 15 * time.Second
)

// operation is a request and what to do with the frames that belong to it.
type operation struct {
	task     string
	request  wire.Request
	existing bool // Do not make a sandbox for it.

	input          io.Reader
	resize         <-chan Size
	stdout, stderr io.Writer
	entry          func(wire.Frame) error
	progress       func(string)
	// notices is given what has happened to the sandbox, just before the request is let go.
	notices func([]string)
}

func (op operation) runsCommand() bool {
	return op.request.Op == wire.OpExec || op.request.Op == wire.OpStartJob
}

// do carries out an operation under the settings in force.
func (p *Pool) do(ctx context.Context, op operation) (wire.Done, error) {
	s, backend, err := p.load()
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

// unreached is a failure of the way to sandboxd, which connecting again may mend.
type unreached struct{ error }

func (u unreached) Unwrap() error { return u.error }

// retryable marks an error from await as worth another attempt, unless the engine is away.
func retryable(err error) error {
	if CodeOf(err) == CodeNoEngine {
		return err
	}
	return unreached{err}
}

// call is a request that sandboxd is ready for.
type call struct {
	link   *link
	stream *yamux.Stream
	in     *wire.Reader
	out    *wire.Writer
}

func (p *Pool) prepare(ctx context.Context, t *task, s settings.Settings, backend Backend, op operation) (*call, error) {
	l, err := p.connect(ctx, t, s, backend, op)
	if err != nil {
		return nil, err
	}
	op.request.Start = wire.Exact(l.conn.Workdir(s))
	c := &call{link: l}
	var refusal error
	answer, asked := make(chan error, 1), make(chan struct{})
	asking, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	go func() {
		defer close(asked)
		var err error
		var request wire.Request
		if request, err = l.translate(asking, op.request); err == nil {
			refusal, err = c.ask(asking, request)
		}
		answer <- err
	}()
	err = l.await(ctx, answer, p.reporter(t, nil))
	switch {
	case err == nil && refusal == nil:
		return c, nil
	case err == nil:
		c.close()
		return nil, refusal
	case ctx.Err() == nil && CodeOf(err) == CodeNoEngine:
		l.fail(errHungUp)
	case errors.Is(err, errNoAnswer):
		err = unreached{err} // The heartbeat is sound, so the link's other requests go on.
	case ctx.Err() == nil:
		err = unreached{l.broke(err)}
	}
	go func() {
		<-asked
		c.close()
	}()
	return nil, err
}

// ask sends the request and reads sandboxd's answer.
func (c *call) ask(ctx context.Context, request wire.Request) (refusal, err error) {
	if c.stream, err = c.link.session.OpenStream(); err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = c.stream.SetDeadline(time.Now()) })()
	c.in, c.out = wire.NewReader(c.stream, wire.MaxPayload), wire.NewWriter(c.stream)
	if err := wire.Send(c.out, wire.KindRequest, request); err != nil {
		return nil, err
	}
	frame, err := c.in.Next()
	if err != nil || frame.Kind == wire.KindReady {
		return nil, err
	}
	failure, err := wire.Decode[wire.FailureError](frame, wire.KindFailure)
	if err != nil {
		return nil, err
	}
	return errorFrom(failure), nil
}

func (c *call) close() {
	if c.stream != nil {
		c.stream.Close()
	}
	c.link.release()
}

// run says go, and serves the request to its end.
func (c *call) run(caller context.Context, op operation) (wire.Done, error) {
	if err := caller.Err(); err != nil {
		return wire.Done{}, err
	}
	if err := c.out.Signal(wire.KindGo); err != nil {
		return wire.Done{}, c.lost(op, err)
	}
	// Cancelling, for whatever cause, closes the channel, and that makes sandboxd end the request.
	ctx, cancel := context.WithCancelCause(caller)
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() {
		_ = c.stream.SetDeadline(time.Now().Add(endTimeout))
		c.stream.Close()
	})()
	taken := make(chan struct{}, wire.InputWindow)
	if op.input != nil {
		go c.sendInput(ctx, op.input, taken, cancel)
	}
	if op.resize != nil {
		go c.sendSizes(ctx, op.resize)
	}
	for started := time.Now(); ; {
		if timeout := op.request.Command.Timeout; timeout > 0 && ctx.Err() == nil {
			_ = c.stream.SetReadDeadline(time.Now().Add(max(0, timeout-time.Since(started))).Add(overdue))
		}
		frame, err := c.in.Next()
		switch {
		case ctx.Err() != nil && err == nil && frame.Kind != wire.KindDone && frame.Kind != wire.KindFailure:
			continue
		case caller.Err() != nil:
			return wire.Done{}, caller.Err()
		case ctx.Err() != nil:
			return wire.Done{}, context.Cause(ctx)
		case err != nil:
		case frame.Kind == wire.KindDone:
			var done wire.Done
			if done, err = wire.Decode[wire.Done](frame, wire.KindDone); err == nil {
				return done, nil
			}
		case frame.Kind == wire.KindFailure:
			var failure wire.FailureError
			if failure, err = wire.Decode[wire.FailureError](frame, wire.KindFailure); err == nil && (failure.NotStarted || !op.runsCommand()) {
				return wire.Done{}, errorFrom(failure)
			}
			err = cmp.Or(err, errorFrom(failure))
		default:
			if err = op.deliver(frame, taken); err != nil && !errors.Is(err, wire.ErrProtocol) {
				cancel(err)
				continue
			}
		}
		if err != nil {
			return wire.Done{}, c.lost(op, err)
		}
	}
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

func (c *call) lost(op operation, err error) error {
	if errors.Is(err, yamux.ErrTimeout) {
		err = errNoAnswer
	}
	reason := c.link.broke(err)
	if op.runsCommand() {
		return Errorf(CodeLost, "lost the sandbox during the command: %w. The command may have run in whole or in part, and was not run again", reason)
	}
	return Errorf(CodeFailed, "lost the sandbox during the request: %w; try again", reason)
}

// sendInput stops quietly when a frame cannot be sent: the reading side reports why.
func (c *call) sendInput(ctx context.Context, input io.Reader, taken chan<- struct{}, cancel func(error)) {
	chunk := wire.NewChunk()
	defer chunk.Release()
	for ctx.Err() == nil {
		n, err := input.Read(chunk.Payload())
		if n > 0 {
			select {
			case taken <- struct{}{}:
			case <-ctx.Done():
				return
			}
			if c.out.SendChunk(wire.KindInput, chunk, n) != nil {
				return
			}
		}
		if err == io.EOF {
			_ = c.out.Signal(wire.KindInputEnd)
			return
		}
		if err != nil {
			cancel(err)
		}
	}
}

func (c *call) sendSizes(ctx context.Context, sizes <-chan Size) {
	for {
		select {
		case size, open := <-sizes:
			if !open || wire.Send(c.out, wire.KindResize, wire.Size(size)) != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// errorFrom gives one of sandboxd's failures its code.
func errorFrom(failure wire.FailureError) error {
	code := CodeFailed
	switch failure.Errno {
	case syscall.ENOENT:
		code = CodeNotFound
	case syscall.EACCES, syscall.EPERM, syscall.EROFS, syscall.EBUSY:
		code = CodePermission
	case syscall.EISDIR:
		code = CodeIsFolder
	case syscall.ENOTDIR, syscall.EEXIST:
		code = CodeNotFolder
	case syscall.ENOTEMPTY:
		code = CodeNotEmpty
	case syscall.ENOSPC, syscall.EDQUOT:
		code = CodeNoSpace
	case syscall.E2BIG, syscall.EFBIG:
		code = CodeTooLarge
	case syscall.EINVAL, syscall.ELOOP, syscall.ENAMETOOLONG, syscall.ENXIO:
		code = CodeInvalid
	default:
	}
	if failure.BadWorkdir {
		code = CodeBadWorkdir
	}
	return &Error{Code: code, Message: oneLine(failure.Message)}
}

// oneLine makes a sandbox's text fit for a message or a log.
func oneLine(text string) string { return truncate.OneLine(truncate.First(text, 1000)) }
