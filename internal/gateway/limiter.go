package gateway

import (
	"context"
	"errors"
	"io"

	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/sandbox"
)

// maxCommands is how many commands a gateway runs at once, through all its fronts together.
const maxCommands = 64

// limiter adds a concurrency limit and draining to a Service.
type limiter struct {
	sandbox.Service
	slots     chan struct{}
	onRefusal func()
	// open ends when no more work is taken, and grace when running commands have had their time.
	open, grace         context.Context
	refuse, endCommands context.CancelFunc
}

func newLimiter(service sandbox.Service, onRefusal func()) *limiter {
	l := &limiter{Service: service, slots: make(chan struct{}, maxCommands), onRefusal: onRefusal}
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
	return l.Service.Close()
}

// until returns a context that also ends with limit.
func until(ctx, limit context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(limit, cancel)
	return ctx, func() { stop(); cancel() }
}

func (l *limiter) Exec(ctx context.Context, cmd sandbox.Command, streams sandbox.Streams) (sandbox.Result, error) {
	if l.open.Err() != nil {
		return sandbox.Result{}, errStopping()
	}
	select {
	case l.slots <- struct{}{}:
		defer func() { <-l.slots }()
	default:
		l.onRefusal()
		return sandbox.Result{}, sandbox.Errorf(httpapi.CodeBusy, "the gateway is at its limit of %d commands at once, and did not run this one; try again when one has ended, and run long ones in the background", maxCommands)
	}
	ctx, done := until(ctx, l.grace)
	defer done()
	result, err := l.Service.Exec(ctx, cmd, streams)
	if errors.Is(err, context.Canceled) && l.grace.Err() != nil {
		err = sandbox.Errorf(sandbox.CodeLost, "the gateway stopped, and ended the command after %s; it was not run again. A background job would have carried on", drainTime)
	}
	return result, err
}

// WaitJob gives up when the gateway stops: the job goes on, and the caller can wait again.
func (l *limiter) WaitJob(ctx context.Context, id string) (sandbox.Job, error) {
	ctx, done := until(ctx, l.open)
	defer done()
	job, err := l.Service.WaitJob(ctx, id)
	return job, l.explain(err)
}

// JobOutput gives up following, as WaitJob does.
func (l *limiter) JobOutput(ctx context.Context, id string, opts sandbox.OutputOptions, w io.Writer) (sandbox.Output, error) {
	if !opts.Follow {
		return l.Service.JobOutput(ctx, id, opts, w)
	}
	ctx, done := until(ctx, l.open)
	defer done()
	output, err := l.Service.JobOutput(ctx, id, opts, w)
	return output, l.explain(err)
}

func (l *limiter) explain(err error) error {
	if errors.Is(err, context.Canceled) && l.open.Err() != nil {
		return errStopping()
	}
	return err
}
