package sandbox

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hashicorp/yamux"

	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sandbox/wire"
)

const (
	// endTimeout is how long a caller that cancels waits for sandboxd to end the command.
	endTimeout = 2 * time.Second
	// overdue is how long after its timeout a command may be silent before sandboxd counts as broken.
	overdue = 15 * time.Second
)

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
	if !l.welcome.Serves(op.request.Op) {
		l.release()
		return nil, errOutdated(t.name, op.request.Op)
	}
	op.request.Start = wire.Exact(l.conn.Workdir(s))
	if moved, ok := l.conn.(Relocator); ok {
		op.request.Path = wire.Exact(moved.Relocate(string(op.request.Path)))
		op.request.Command.Workdir = wire.Exact(moved.Relocate(string(op.request.Command.Workdir)))
	}
	if op.complete != nil {
		if err := op.complete(ctx, l, &op.request); err != nil {
			l.release()
			return nil, retryable(err)
		}
	}
	c := &call{link: l}
	var refusal error
	answer, asked := make(chan error, 1), make(chan struct{})
	asking, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	go func() {
		defer close(asked)
		var err error
		var request wire.Request
		if request, refusal = l.translate(asking, op.request); refusal == nil {
			refusal, err = c.ask(asking, request)
		} else if l.session.IsClosed() {
			refusal, err = nil, refusal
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
	if op.incoming != nil {
		defer c.link.session.Allow(c.stream, op.incoming)()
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
		go c.sendInput(ctx, op, taken, cancel)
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
