package gateway

import (
	"context"
	"errors"

	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/ops"
)

// maxCommands is how many commands a gateway runs at once, on its socket and on TCP together.
const maxCommands = 64

// limiter adds a concurrency limit and draining to a Service. Every method goes through handle.
type limiter struct {
	ops.Handler
	service   sandbox.Service
	slots     chan struct{}
	onRefusal func()
	// connections has the slots of connections to ports.
	connections chan struct{}
	// open ends when no more work is taken, and grace when running commands have had their time.
	open, grace         context.Context
	refuse, endCommands context.CancelFunc
}

func newLimiter(service sandbox.Service, onRefusal func()) *limiter {
	l := &limiter{service: service, slots: make(chan struct{}, maxCommands), onRefusal: onRefusal}
	l.Handler = l.handle
	l.connections = make(chan struct{}, maxPortConnections)
	l.open, l.refuse = context.WithCancel(context.Background())
	l.grace, l.endCommands = context.WithCancel(context.Background())
	return l
}

func errStopping() error {
	return sandbox.Errorf(sandbox.CodeClosed, "the gateway is stopping; try again when it is back")
}

func (l *limiter) running() int { return len(l.slots) }

// Close ends the commands that still run, and closes the sandboxes.
func (l *limiter) Close() error {
	l.refuse()
	l.endCommands()
	return l.service.Close()
}

// until returns a context that also ends with limit.
func until(ctx, limit context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(limit, cancel)
	return ctx, func() { stop(); cancel() }
}

func (l *limiter) handle(ctx context.Context, call ops.Call, streams sandbox.Streams) (ops.Answer, error) {
	switch call.Limit() {
	case ops.LimitNone:
		return ops.Dispatch(ctx, l.service, call, streams)
	case ops.LimitWait:
		return l.wait(ctx, call, streams)
	case ops.LimitConnection:
		return l.connection(ctx, call, streams)
	default:
		return l.command(ctx, call, streams)
	}
}

func (l *limiter) command(ctx context.Context, call ops.Call, streams sandbox.Streams) (ops.Answer, error) {
	if l.open.Err() != nil {
		return ops.Answer{}, errStopping()
	}
	select {
	case l.slots <- struct{}{}:
		defer func() { <-l.slots }()
	default:
		l.onRefusal()
		return ops.Answer{}, sandbox.Errorf(httpapi.CodeBusy, "the gateway is at its limit of %d commands at once, and did not run this one; try again when one has ended, and run long ones in the background", maxCommands)
	}
	ctx, done := until(ctx, l.grace)
	defer done()
	answer, err := ops.Dispatch(ctx, l.service, call, streams)
	if errors.Is(err, context.Canceled) && l.grace.Err() != nil {
		err = sandbox.Errorf(sandbox.CodeLost, "the gateway stopped, and ended the command when its stop timeout ran out; it was not run again. A background job would have carried on")
	}
	return answer, err
}

// wait gives up when the gateway stops: the job goes on, and the caller can wait again.
func (l *limiter) wait(ctx context.Context, call ops.Call, streams sandbox.Streams) (ops.Answer, error) {
	ctx, done := until(ctx, l.open)
	defer done()
	defer l.dropStalledAtStop(streams)()
	answer, err := ops.Dispatch(ctx, l.service, call, streams)
	if errors.Is(err, context.Canceled) && l.open.Err() != nil {
		err = errStopping()
	}
	return answer, err
}
